//! Products of which only one triangle is wanted.

use std::ops::Range;

use super::Finish;
use crate::grid::Grid;

/// The elements on the diagonal, and those below it or above.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Triangle {
    Lower,
    Upper,
}

impl Triangle {
    pub fn t(self) -> Self {
        if self == Triangle::Lower { Triangle::Upper } else { Triangle::Lower }
    }

    /// Whether it has every element of these rows and columns, neither of which is empty.
    #[inline]
    pub fn contains(self, [rows, columns]: [&Range<usize>; 2]) -> bool {
        match self {
            Triangle::Lower => rows.start + 1 >= columns.end,
            Triangle::Upper => columns.start + 1 >= rows.end,
        }
    }

    /// The part of `own`, a range along `axis`, that has an element of the triangle in any of the lines
    /// `across` it.
    #[inline]
    pub fn trim(self, axis: usize, own: &Range<usize>, across: &Range<usize>) -> Range<usize> {
        let within = |at: usize| at.clamp(own.start, own.end);
        match (self == Triangle::Lower) == (axis == 0) {
            _ if across.is_empty() => own.start..own.start,
            true => within(across.start)..own.end,
            false => own.start..within(across.end),
        }
    }

    /// As [`Self::trim`], and then widened to whole tiles of `own`.
    #[inline]
    pub fn trim_tiles(
        self,
        axis: usize,
        (own, tile): (&Range<usize>, usize),
        across: &Range<usize>,
    ) -> Range<usize> {
        let Range { start, end } = self.trim(axis, own, across);
        match start < end {
            true => {
                start - (start - own.start) % tile
                    ..own.end.min(own.start + (end - own.start).next_multiple_of(tile))
            }
            false => start..end,
        }
    }
}

/// Keeps another `Finish` off the rest of C.
pub struct Masked<'a> {
    pub finish: &'a dyn Finish,
    pub triangle: Triangle,
    pub acc_bytes: usize,
}

impl Masked<'_> {
    /// Visits blocks, each with its offset from `origin`, that make up this one's part of the triangle.
    #[inline]
    fn each_part(
        &self,
        origin: [usize; 2],
        shape: [usize; 2],
        axis: usize,
        visit: &dyn Fn([usize; 2], [usize; 2]),
    ) {
        let [own, across] = [axis, 1 - axis].map(|at| origin[at]..origin[at] + shape[at]);
        let of_line = |line: usize| self.triangle.trim(axis, &own, &(line..line + 1));
        if self.triangle.contains(if axis == 0 { [&own, &across] } else { [&across, &own] }) {
            return visit([0, 0], shape);
        }
        for line in self.triangle.trim(1 - axis, &across, &own) {
            let (part, mut offset, mut shape) = (of_line(line), [line - across.start; 2], [1; 2]);
            (offset[axis], shape[axis]) = (part.start - own.start, part.len());
            visit(offset, shape);
        }
    }
}

impl Finish for Masked<'_> {
    /// The tiles on the diagonal fold their other elements too, so those start from zero.
    #[inline]
    unsafe fn load(&self, origin @ [row, col]: [usize; 2], shape: [usize; 2], to: Grid) {
        let zero = 0u64;
        // SAFETY: `to` is valid over the shape, no accumulator is wider than the zero, and each part lies
        // in the block.
        unsafe {
            Grid { first: (&raw const zero).cast_mut().cast(), strides: [0, 0] }.copy_to(
                to,
                shape,
                self.acc_bytes,
            );
            self.each_part(origin, shape, 0, &|[i, j], shape| {
                self.finish.load([row + i, col + j], shape, to.from(i, j))
            });
        }
    }

    #[inline]
    unsafe fn store(
        &self,
        origin @ [row, col]: [usize; 2],
        shape: [usize; 2],
        sums: Grid,
        axis: usize,
    ) {
        // SAFETY: each part lies in the block, and is not empty.
        self.each_part(origin, shape, axis, &|[i, j], shape| unsafe {
            self.finish.store([row + i, col + j], shape, sums.from(i, j), axis)
        });
    }

    #[inline]
    unsafe fn add(&self, from: Grid, to: Grid, shape: [usize; 2]) {
        // SAFETY: neither grid is C, and the arguments are unchanged.
        unsafe { self.finish.add(from, to, shape) }
    }
}
