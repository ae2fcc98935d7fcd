//! Products of a few columns, as dot products along k. `V` is read once, where it is.

use super::blocked::where_it_is;
use super::grid::{Grid, chunks, even_block};
use super::kernel::{DotArgs, call};
use super::operand::Packing;
use super::pack::{STAGING_BYTES, pack};
use super::problem::{Problem, Regions, Task};

/// The widest vector, which a routine may write past its sums.
const OVERSHOOT: usize = 64;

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
    /// Room for packed `S`, sums and their transpose, and staging.
    pub fn regions(&self, problem: &Problem) -> Regions<4> {
        let (kernel, [_, n, k]) = (problem.kernel, problem.size);
        let sums = self.rows * kernel.dots.len() * problem.output.acc_bytes;
        let (packed, staging) = if self.packs_s {
            (Packing::Lines.bytes(&kernel.scalar, [n, k]), STAGING_BYTES)
        } else {
            (0, 0)
        };
        Regions::new([packed, sums + OVERSHOOT, sums, staging])
    }

    /// # Safety
    ///
    /// As for `Blocking::run`. The task both starts and ends its folds.
    pub unsafe fn run(&self, problem: &Problem, task: &Task, scratch: *mut u8) {
        let [packed, sums, spare, staging] = self.regions(problem).at(scratch);
        let Problem { kernel, output, .. } = problem;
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
                let (dot, sums) =
                    (&kernel.dots[n.len() - 1], Grid::dense(sums, n.len(), output.acc_bytes).t());
                let tall = m.len() / dot.rows;
                let rest = tall * dot.rows;
                for (routine, row, rows, tiles) in
                    [(dot.tall, 0, dot.rows, tall), (dot.single, rest, 1, m.len() - rest)]
                {
                    let mut args = DotArgs {
                        v: v.at(row, 0),
                        v_stride: v.strides[0],
                        v_next: rows as isize * v.strides[0],
                        s: s.at(n.start - task.n.start, 0),
                        s_stride: s.strides[0],
                        k: kernel.vector.words(task.k.len()),
                        tiles,
                        to: sums.at(row, 0),
                        ahead: if self.prefetches && n.start == task.n.start {
                            rows as isize * v.strides[0]
                        } else {
                            0
                        },
                    };
                    if tiles > 0 {
                        // SAFETY: the tiles lie within the task, and the region was sized for them.
                        unsafe { call(routine, &mut args) };
                    }
                }
                // SAFETY: as above.
                unsafe {
                    output.store(kernel, ([m.start, n.start], [m.len(), n.len()]), sums, spare)
                };
            }
        }
    }
}
