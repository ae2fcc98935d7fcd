//! The runtime behind the `kernels` crate. Use it through that crate.

/// As `#[derive(Clone, Copy)]`, which would ask the same of each type parameter.
macro_rules! impl_copy {
    ([$($parameters:tt)*] $ty:ty) => {
        impl<$($parameters)*> Clone for $ty {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($parameters)*> Copy for $ty {}
    };
}

mod attention;
mod blocks;
mod constant;
pub mod cpu;
mod dispatch;
mod epilogue;
mod error;
mod frame;
mod gemm;
pub mod gpu;
mod grid;
mod lookup;
mod number;
pub mod pool;
#[doc(hidden)]
pub mod private;
mod rows;
mod scratch;
pub mod settings;
mod sparse;
mod threads;
#[cfg(not(feature = "tune"))]
mod tuning;
#[cfg(feature = "tune")]
#[doc(hidden)]
pub mod tuning;
mod view;

pub use blocks::{BlockTable, BlockVariant};
pub use dispatch::Listing;
pub use epilogue::{BoundEpilogue, Elementwise, Epilogue, EpilogueTable, EpilogueVariant};
pub use error::Error;
pub use gemm::{Operand, Reducible, Stores, Table, UnboundTable, Variant, ZeroPoint};
pub use half::{bf16, f16};
pub use lookup::{LookupTable, LookupVariant};
pub use num_complex::Complex;
pub use number::Number;
pub use rows::{BoundRowKernel, HalfFloat, Mask, Row, RowOperand, RowTable, RowVariant};
pub use sparse::{AnyRowIndex, HugePages, RowIndex, Rows, RuleTable, RuleVariant};
pub use view::{BatchMut, BatchRef, MatMut, MatRef};
