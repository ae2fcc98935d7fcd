//! The compiler behind the `kernels` crate.
