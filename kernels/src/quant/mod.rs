//! Block-quantised weights, as language models are stored, behind the feature `quant`.
//!
//! ```
//! use kernels::quant::{Format, QuantizedMatrix};
//! use kernels::{Gemm, MatMut, MatRef};
//!
//! // One block of Q8_0: a scale of 0.5 as an `f16`, and 32 codes.
//! let bytes = [&[0x00, 0x38][..], &[4; 32]].concat();
//! let w = QuantizedMatrix::from_gguf(Format::Q8_0, &bytes, 1, 32)?;
//!
//! let (x, mut y) = (MatRef::row_major(&[127.0f32; 32], 1, 32)?, [0.0]);
//! Gemm::new(x, &w).int8_activations().run(MatMut::row_major(&mut y, 1, 1)?)?;
//! assert_eq!(y, [127.0 * 2.0 * 32.0]);
//! # Ok::<(), kernels::Error>(())
//! ```
//!
//! The kernels in [`stock`] are ordinary [`#[block_kernel]`](macro@crate::block_kernel) functions.
//! [`QuantizedMatrix::from_blocks`] takes one of yours.

mod activations;
mod format;
mod gguf;
mod groups;
mod matrix;
mod quantize;
pub mod stock;

pub use self::activations::Int8Activations;
pub use self::format::Format;
pub use self::matrix::QuantizedMatrix;
