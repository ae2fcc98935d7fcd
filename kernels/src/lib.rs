//! Write a kernel's arithmetic in Rust; get assembly at compile time.

pub mod math;

pub use kernel_runtime::gpu;
