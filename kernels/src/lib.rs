//! Write a kernel's arithmetic in Rust; get assembly at compile time.

// The attributes expand to paths that start with `::kernels`, here as anywhere.
extern crate self as kernels;

mod gemm;
pub mod math;
pub mod stock;

pub use gemm::{Gemm, Packable, Packed, Product, Quantized};
pub use kernel_macros::microkernel;
#[doc(hidden)]
pub use kernel_runtime::private as __private;
pub use kernel_runtime::{
    BatchMut, BatchRef, Epilogue, Error, Listing, MatMut, MatRef, Number, Operand, Stores, Table,
    Variant, ZeroPoint, bf16, cpu, f16, gpu, pool, settings,
};
