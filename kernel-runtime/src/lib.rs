//! The runtime behind the `kernels` crate.

pub mod gpu;
