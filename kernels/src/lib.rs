//! Write a kernel's arithmetic in Rust; get assembly at compile time.

pub use kernel_runtime::gpu;
