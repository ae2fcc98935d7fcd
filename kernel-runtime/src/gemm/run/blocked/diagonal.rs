//! The strips that the edge of a triangle passes through.
//!
//! A kernel loads and stores whole vectors, so each tile on the edge works on a copy of its part of C.

use std::ops::Range;

use super::{Pass, Stream};
use crate::gemm::output::Triangle;
use crate::gemm::pack::Words;
use crate::gemm::plan::Problem;
use crate::grid::chunks;

impl Pass<'_> {
    /// # Safety
    ///
    /// As for [`Self::multiply`].
    #[inline(never)]
    pub(super) unsafe fn multiply_on_diagonal(
        &self,
        triangle: Triangle,
        [v, s]: [Words; 2],
        [m, n]: [&Range<usize>; 2],
        stream: Option<&mut Stream>,
    ) {
        let kernel = self.problem.kernel;
        let is_whole = |tile: &Range<usize>| triangle.contains([tile, n]);
        let whole =
            chunks(m, kernel.mr).filter(is_whole).reduce(|first, last| first.start..last.end);
        if let Some(rows) = whole {
            // SAFETY: these rows start a tile, and lie in the triangle.
            unsafe {
                self.multiply([v.from(rows.start - m.start, 0), s], [&rows, n], stream, None)
            };
        }
        for tile in chunks(m, kernel.mr).filter(|tile| !is_whole(tile)) {
            for columns in chunks(n, kernel.nr) {
                let rows = triangle.trim_tiles(0, (&tile, kernel.lanes), &columns);
                if !rows.is_empty() {
                    let v = v.from(tile.start - m.start, 0).grid.from(rows.start - tile.start, 0);
                    let s = s.from(columns.start - n.start, 0).grid;
                    let operands = [v, s].map(|grid| Words { grid, panels: None });
                    // SAFETY: the rows and the columns lie within one panel each.
                    unsafe { self.multiply_tile(triangle, operands, [&rows, &columns]) };
                }
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Self::multiply`], with at most one tile.
    unsafe fn multiply_tile(
        &self,
        triangle: Triangle,
        operands: [Words; 2],
        [m, n]: [&Range<usize>; 2],
    ) {
        let (Problem { kernel, output, .. }, stage) = (self.problem, self.stage);
        let finished = output.direct(kernel).filter(|_| stage.ends).map(|(c, _)| c);
        let Some(c) = finished.or(output.partial_sums()) else {
            // SAFETY: only the output's `finish` touches C, and that keeps to the triangle.
            return unsafe { self.multiply(operands, [m, n], None, None) };
        };
        let (copy, bytes) =
            (self.scratch.diagonal.grid([m.len(), n.len()], output.acc_bytes), output.acc_bytes);
        let each_column = |visit: &dyn Fn(*mut u8, *mut u8, usize)| {
            for column in n.clone() {
                let rows = triangle.trim(0, m, &(column..column + 1));
                visit(
                    c.at(rows.start, column),
                    copy.at(rows.start - m.start, column - n.start),
                    rows.len() * bytes,
                );
            }
        };
        // SAFETY: C is contiguous along m, as is the copy, and each column's rows lie in both.
        unsafe {
            if output.reads_old || stage.has_total || !stage.opens {
                copy.first.write_bytes(0, m.len() * n.len() * bytes);
                each_column(&|c, copy, bytes| copy.copy_from_nonoverlapping(c, bytes));
            }
            self.multiply(operands, [m, n], None, Some(copy));
            if finished.is_some() || !stage.ends {
                each_column(&|c, copy, bytes| c.copy_from_nonoverlapping(copy, bytes));
            }
        }
    }
}
