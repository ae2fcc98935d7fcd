//! Products of a few columns, as dot products along k. `V` is read once, where it is.

use super::blocked::where_it_is;
use super::grid::{Grid, chunks, even_block};
use super::kernel::{DotArgs, Kernel, call};
use super::operand::Packing;
use super::pack::{STAGING_BYTES, pack};
use super::problem::{Problem, Regions, Task};
use super::sum::SumBlocks;

/// The widest vector, which a routine may write past its sums.
pub const OVERSHOOT: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Dots {
    /// The rows of `V` that stay in cache while each group of columns passes.
    pub rows: usize,
    /// Whether `S` must first be made into contiguous words.
    pub packs_s: bool,
    /// Whether each tile fetches the next, which only slows a `V` that is in cache.
    pub prefetches: bool,
}

impl Dots {
    /// Room for packed `S`, the sums, those of a later block or their transpose, and staging.
    pub fn regions(&self, problem: &Problem) -> Regions<4> {
        let (kernel, [_, n, k]) = (problem.kernel, problem.size);
        let sums = self.rows * kernel.dots.len() * problem.output.acc_bytes;
        let (packed, staging) = if self.packs_s {
            (Packing::Lines.bytes(&kernel.scalar, [n, k]), STAGING_BYTES)
        } else {
            (0, 0)
        };
        Regions::new([packed, sums + OVERSHOOT, sums + OVERSHOOT, staging])
    }

    /// # Safety
    ///
    /// As for `Blocking::run`. The task both starts and ends its folds.
    pub unsafe fn run(&self, problem: &Problem, task: &Task, scratch: *mut u8) {
        let [packed, sums, spare, staging] = self.regions(problem).at(scratch);
        let Problem { kernel, output, blocks, .. } = problem;
        let s = if self.packs_s {
            let feed = Packing::Lines.feed(&kernel.scalar, packed, task.k.len());
            // SAFETY: the region was sized for all of `S`.
            unsafe { pack(&kernel.scalar, problem.s, (&task.n, &task.k), feed, staging) };
            feed.words
        } else {
            where_it_is(problem.s, &kernel.scalar, task.n.start, task.k.start).words
        };

        let width = even_block(task.n.len(), kernel.dots.len(), 1);
        for m in chunks(&task.m, self.rows) {
            let v = where_it_is(problem.v, &kernel.vector, m.start, task.k.start).words;
            for n in chunks(&task.n, width) {
                let s = s.from(n.start - task.n.start, 0);
                let size = [m.len(), n.len(), kernel.vector.words(task.k.len())];
                let prefetches = self.prefetches && n.start == task.n.start;
                // SAFETY: the block lies within the task, and the regions were sized for it.
                unsafe {
                    let sums = sum(kernel, ([v, s], size), *blocks, [sums, spare], prefetches);
                    output.store(kernel, ([m.start, n.start], [m.len(), n.len()]), sums, spare);
                }
            }
        }
    }
}

/// Returns the sums, which are at `to`. The size counts k in words.
///
/// # Safety
///
/// As for [`run_block`], and `spare` has as much room as `to`.
#[inline]
pub unsafe fn sum(
    kernel: &Kernel,
    (operands, [m, n, k]): ([Grid; 2], [usize; 3]),
    blocks: Option<&SumBlocks>,
    [to, spare]: [*mut u8; 2],
    prefetches: bool,
) -> Grid {
    let words = blocks.map_or(k, |blocks| blocks.dot_words(k, kernel.lanes));
    // SAFETY: each block lies within k, and its sums have the layout of the first's.
    unsafe {
        let sums = run_block(kernel, operands, [m, n, words.min(k)], to, prefetches);
        if let Some(blocks) = blocks.filter(|_| words < k) {
            for block in chunks(&(words..k), words) {
                let operands = operands.map(|operand| operand.from(0, block.start));
                let terms = run_block(kernel, operands, [m, n, block.len()], spare, prefetches);
                (blocks.add)(terms.t(), sums.t(), [m * n, 1]);
            }
        }
        sums
    }
}

/// Returns the sums of one block, which are at `to`, row by row.
///
/// # Safety
///
/// The CPU can run the kernel, which has dot products of n columns. The operands are words that
/// are contiguous in k, and `to` has room for the sums and [`OVERSHOOT`].
unsafe fn run_block(
    kernel: &Kernel,
    [v, s]: [Grid; 2],
    [m, n, k]: [usize; 3],
    to: *mut u8,
    prefetches: bool,
) -> Grid {
    let (dot, sums) = (&kernel.dots[n - 1], Grid::dense(to, n, kernel.acc_bytes).t());
    let tall = m / dot.rows;
    let rest = tall * dot.rows;
    for (routine, row, rows, tiles) in
        [(dot.tall, 0, dot.rows, tall), (dot.single, rest, 1, m - rest)]
    {
        let v_next = rows as isize * v.strides[0];
        let mut args = DotArgs {
            v: v.at(row, 0),
            v_stride: v.strides[0],
            v_next,
            s: s.first,
            s_stride: s.strides[0],
            k,
            tiles,
            to: sums.at(row, 0),
            ahead: if prefetches { v_next } else { 0 },
        };
        if tiles > 0 {
            // SAFETY: the caller's promise.
            unsafe { call(routine, &mut args) };
        }
    }
    sums
}
