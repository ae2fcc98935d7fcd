//! What is done to finished sums on their way into C.

mod bound;
mod elementwise;
mod routine;
mod table;
mod verify;

use std::ops::Range;

pub use bound::BoundEpilogue;
pub use elementwise::Elementwise;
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
    /// The position in C of the first element: which matrix of a batch, and where in that.
    pub batch: usize,
    pub row: usize,
    pub col: usize,
    pub lines_are_rows: bool,
    pub length: usize,
    pub lines: usize,
    pub from: *const u8,
    pub from_stride: isize,
    /// May equal `from`, if the epilogue is compiled or does not read its output.
    pub to: *mut u8,
    pub to_stride: isize,
}

impl Strip {
    /// Some elements of one line.
    pub(crate) fn piece<From, To>(&self, line: usize, elements: &Range<usize>) -> Strip {
        let (down, across) =
            if self.lines_are_rows { (line, elements.start) } else { (elements.start, line) };
        let offset = |stride: isize, bytes: usize| {
            line as isize * stride + (elements.start * bytes) as isize
        };
        Strip {
            row: self.row + down,
            col: self.col + across,
            length: elements.len(),
            lines: 1,
            from: self.from.wrapping_offset(offset(self.from_stride, size_of::<From>())),
            to: self.to.wrapping_offset(offset(self.to_stride, size_of::<To>())),
            ..*self
        }
    }

    pub(crate) fn each_line<From, To>(&self, mut visit: impl FnMut(*const From, *mut To)) {
        for line in 0..self.lines {
            let piece = self.piece::<From, To>(line, &(0..self.length));
            visit(piece.from.cast(), piece.to.cast());
        }
    }
}

pub(crate) trait Sealed {}

/// An `#[epilogue]` function with its arguments, for `Gemm::epilogue`, `Elementwise` or `Attention::scores`.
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

    /// Whether the arguments suit a C of so many matrices, rows and columns.
    #[doc(hidden)]
    fn check(&self, _shape: [usize; 3]) -> Result<(), Error> {
        Ok(())
    }

    /// Writes every output of the strip.
    ///
    /// # Safety
    ///
    /// The strip is not empty, lies within a shape that passed `check`, and its pointers are valid.
    #[doc(hidden)]
    unsafe fn apply(&self, strip: &Strip);

    /// As `apply`, with a number added to each `#[row_index]`.
    ///
    /// # Safety
    ///
    /// As for `apply`.
    #[doc(hidden)]
    unsafe fn apply_shifted(&self, strip: &Strip, _shift: usize) {
        // SAFETY: the strip is unchanged.
        unsafe { self.apply(strip) }
    }
}
