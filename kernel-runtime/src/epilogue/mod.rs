//! What is done to finished sums on their way into C.

mod bound;
mod routine;
mod table;
mod verify;

pub use bound::BoundEpilogue;
pub use table::{EpilogueTable, EpilogueVariant};

use crate::Error;

/// What generated code names.
pub mod private {
    pub use super::Strip;
    pub use super::bound::{EpilogueArgument, bind_epilogue};
    pub use super::routine::{Elements, EpilogueArgs, EpilogueParameter, Formula, Origin};
    pub use super::table::{epilogue_table, epilogue_variant, portable_epilogue};
}

/// `lines` lines of `length` contiguous elements, in and out. Strides are in bytes.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Strip {
    /// The position in C of the first element.
    pub row: usize,
    pub col: usize,
    pub lines_are_rows: bool,
    pub length: usize,
    pub lines: usize,
    pub from: *const u8,
    pub from_stride: isize,
    /// May equal `from`, unless the epilogue reads its output.
    pub to: *mut u8,
    pub to_stride: isize,
}

pub(crate) trait Sealed {}

/// An `#[epilogue]` function with its arguments, for `Gemm::epilogue`.
///
/// # Safety
///
/// The trait is sealed, and its hidden items may change.
#[allow(private_bounds, reason = "it seals the trait")]
pub unsafe trait Epilogue: Sealed + Sync {
    /// The accumulator's type.
    type Input;
    /// The element type of C.
    type Output;

    #[doc(hidden)]
    const READS_OUTPUT: bool = false;

    /// Whether each output is its input, so that a kernel may write C itself.
    #[doc(hidden)]
    const IS_IDENTITY: bool = false;

    /// Whether the arguments suit a C of this shape.
    #[doc(hidden)]
    fn check(&self, _rows: usize, _cols: usize) -> Result<(), Error> {
        Ok(())
    }

    /// Writes every output of the strip.
    ///
    /// # Safety
    ///
    /// The strip is not empty, lies within a shape that passed `check`, and its pointers are valid.
    #[doc(hidden)]
    unsafe fn apply(&self, strip: &Strip);
}
