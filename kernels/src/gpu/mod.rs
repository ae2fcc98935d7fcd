//! Kernels on NVIDIA GPUs, and the layers beneath: streams, PTX modules and AMD profiling packets.
//!
//! The kernels have been assembled and interpreted, but have not run on a GPU.

#[cfg(all(feature = "cuda", any(unix, windows)))]
mod gemm;

#[cfg(all(feature = "cuda", any(unix, windows)))]
pub use gemm::Gemm;
pub use kernel_runtime::gpu::*;
