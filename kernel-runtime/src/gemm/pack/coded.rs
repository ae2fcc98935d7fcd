//! Operands that are kept as codes and scales. Any product can use one, by decoding it as it packs.

use std::any::Any;
use std::ops::Range;
use std::panic::RefUnwindSafe;

use super::{Produce, Side};
use crate::grid::Grid;

/// A matrix of `f32`s in some shorter form.
pub trait Coded: Any + Sync + RefUnwindSafe {
    fn shape(&self) -> (usize, usize);

    /// Writes the elements of these rows and columns to the start of `to`.
    ///
    /// # Safety
    ///
    /// The ranges lie in the matrix, and `to` is valid and aligned over them.
    unsafe fn decode(&self, rows: Range<usize>, cols: Range<usize>, to: Grid);
}

/// Such a matrix, as one side of a product.
pub struct Decoded<'a>(pub &'a dyn Coded, pub Side);

impl Produce for Decoded<'_> {
    #[inline]
    unsafe fn produce(&self, lines: Range<usize>, steps: Range<usize>, to: Grid) {
        // SAFETY: A's lines are its rows and B's are its columns, so this is the same block.
        unsafe {
            match self.1 {
                Side::Lhs => self.0.decode(lines, steps, to),
                Side::Rhs => self.0.decode(steps, lines, to.t()),
            }
        }
    }
}
