//! Matrix products: the builder, packed operands and the stock kernels.

mod builder;
mod complex;
mod packed;
mod product;
pub mod state;

pub use builder::Gemm;
pub use packed::{Packable, Packed};
pub use product::{Product, Quantized};
