//! What a `#[block_kernel]` is compiled into: the form of its weights, and the routines for one panel of
//! them. `gemm/quantized` has the matrices and the driver.
//!
//! The functions here are `#[inline]` so that only programs with such a kernel compile them.

mod form;
mod portable;
mod rounded;
mod routine;
mod table;
mod verify;

pub use self::table::{BlockTable, BlockVariant};
#[cfg(feature = "quant")]
pub(crate) use self::{
    form::{FieldWords, Form, Panel, SEGMENT},
    rounded::{RoundArgs, RoundedSegment},
    routine::{BlockArgs, MOST_COLUMNS, Routines, STAGING_BYTES, SUMS_COLUMNS, SUMS_STRIDE},
};

/// What generated code names.
pub mod private {
    pub use super::form::{FieldWords, Form, Piece, SEGMENT};
    pub use super::portable::portable_blocks;
    pub use super::rounded::{RoundArgs, assert_block_layout};
    pub use super::routine::BlockArgs;
    pub use super::table::{block_table, block_variant};
}
