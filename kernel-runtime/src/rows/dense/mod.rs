//! Applies a `#[row_kernel]` to each row of dense matrices.
//!
//! The compiler cuts the function into steps: passes over a row's elements, and the scalars between
//! them. `bound` checks a call, `job` sizes its blocks of rows, and `run` takes each through every step:
//! one block after another or, for some large matrices, several at once in a pipeline.
//!
//! The driver is `#[inline]` throughout, so that only a program that uses it compiles it.

mod bound;
mod job;
mod routine;
mod run;
mod table;
mod verify;
mod workspace;

pub use self::bound::BoundRowKernel;
pub use self::table::{RowTable, RowVariant};

/// What generated code names.
pub mod private {
    pub use super::bound::{RowArgument, bind_rows};
    pub use super::routine::{Extent, StepArgs, each_line};
    pub use super::table::{Prefetch, Program, row_table, row_variant};
}
