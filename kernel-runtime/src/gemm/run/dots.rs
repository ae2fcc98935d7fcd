//! Products of a few columns, as dot products along k. `V` is read once, where it is.

use crate::gemm::output::Finish;
use crate::gemm::pack::{Packing, pack};
use crate::gemm::plan::{Dots, Problem, SumBlocks, Task};
use crate::gemm::table::kernel::{DOT_OVERSHOOT, DotArgs, Kernel, call};
use crate::grid::{Grid, chunks, even_block};
use crate::scratch::Scratch;

/// # Safety
///
/// As for [`super::task`]. The task both starts and ends its folds.
pub unsafe fn run(plan: &Dots, problem: &Problem, task: &Task, scratch: Scratch) {
    let [packed, sums, spare, staging] = scratch.regions(plan.regions(problem));
    let Problem { kernel, output, blocks, .. } = problem;
    let s = if plan.packs_s {
        let words = Packing::Lines.words_in(packed, &kernel.scalar, [task.n.len(), task.k.len()]);
        // SAFETY: the ranges lie in `S`, and `words` has room for them.
        unsafe { pack(&kernel.scalar, problem.s, (&task.n, &task.k), words, staging) };
        words.grid
    } else {
        problem.s.in_place(&kernel.scalar, task.n.start, task.k.start).grid
    };

    let width = even_block(task.n.len(), kernel.dots.len(), 1);
    for m in chunks(&task.m, plan.rows) {
        let v = problem.v.in_place(&kernel.vector, m.start, task.k.start).grid;
        for n in chunks(&task.n, width) {
            let operands = [v, s.from(n.start - task.n.start, 0)];
            let size = [m.len(), n.len(), kernel.vector.words(task.k.len())];
            let prefetches = plan.prefetches && n.start == task.n.start;
            // SAFETY: the block lies within the task, and both operands are words along k.
            unsafe {
                let adding = (*blocks, output.finish);
                let sums = sum(kernel, (operands, size), adding, [sums, spare], prefetches);
                output.store(kernel, ([m.start, n.start], [m.len(), n.len()]), sums, spare);
            }
        }
    }
}

/// Returns the sums, which are at `to`. The size counts k in words.
///
/// # Safety
///
/// As for [`run_block`]. `finish` is for the kernel's accumulator.
#[inline]
pub unsafe fn sum(
    kernel: &Kernel,
    (operands, [m, n, k]): ([Grid; 2], [usize; 3]),
    (blocks, finish): (Option<&SumBlocks>, &dyn Finish),
    [to, spare]: [Scratch; 2],
    prefetches: bool,
) -> Grid {
    let words = blocks.map_or(k, |blocks| blocks.dot_words(k, kernel.lanes));
    // SAFETY: each block lies within k, and its sums have the layout of the first's.
    unsafe {
        let sums = run_block(kernel, operands, [m, n, words.min(k)], to, prefetches);
        if words < k {
            for block in chunks(&(words..k), words) {
                let operands = operands.map(|operand| operand.from(0, block.start));
                let terms = run_block(kernel, operands, [m, n, block.len()], spare, prefetches);
                finish.add(terms.t(), sums.t(), [m * n, 1]);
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
/// are contiguous in k.
unsafe fn run_block(
    kernel: &Kernel,
    [v, s]: [Grid; 2],
    [m, n, k]: [usize; 3],
    to: Scratch,
    prefetches: bool,
) -> Grid {
    let to = to.start(m * n * kernel.acc_bytes + DOT_OVERSHOOT);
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
            // SAFETY: these tiles lie within the operands, and their sums within `to`.
            unsafe { call(routine, &mut args) };
        }
    }
    sums
}
