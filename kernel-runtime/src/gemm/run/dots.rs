//! Products of a few columns, as dot products along k. `V` is read once, where it is.

use std::ops::Range;

use crate::gemm::output::Finish;
use crate::gemm::pack::{OperandData, Packing, pack};
use crate::gemm::plan::{Dots, Problem, SumBlocks, Task};
use crate::gemm::table::kernel::{DOT_OVERSHOOT, DotArgs, Kernel, call};
use crate::grid::{Grid, chunks, even_block};
use crate::scratch::Scratch;

/// The vectors of k from which it pays to take dot products one at a time, if they are too few to hide their latency.
pub const SHORTEST_LONE: usize = 16;
/// More of them gain more from sharing their loads.
const MOST_LONE: usize = 4;

/// How dot products are taken.
#[derive(Clone, Copy)]
pub struct Method {
    /// The size of the whole of C, and not of one task's part, since it decides the order of the sums.
    pub results: usize,
    pub prefetches: bool,
}

/// # Safety
///
/// As for [`super::task`]. The task both starts and ends its folds.
pub unsafe fn run(plan: &Dots, problem: &Problem, task: &Task, scratch: Scratch) {
    let [packed, sums, spare, staging, last_words] = scratch.regions(plan.regions(problem));
    let Problem { kernel, output, blocks, .. } = problem;
    let (vector, scalar) = (&kernel.vector, &kernel.scalar);
    let pack_s = |n: &Range<usize>, k: &Range<usize>| {
        let words = Packing::Lines.words_in(packed, scalar, [n.len(), k.len()]);
        // SAFETY: the ranges lie in `S`, and `words` has room for them.
        unsafe { pack(scalar, problem.s, (n, k), words, staging) };
        OperandData::Packed(words, [n.start, k.start])
    };
    let whole_s =
        if plan.packs_s && plan.piece.is_none() { pack_s(&task.n, &task.k) } else { problem.s };

    // Steps that do not fill a word may have to be a block of their own, since `V` cannot be read past them.
    let whole = task.k.start..task.k.start + kernel.dot_steps(task.k.len());
    let partial = Some(whole.end..task.k.end).filter(|steps| !steps.is_empty());
    let block_steps = vector.group * block_words(kernel, *blocks, vector.words(whole.len()));
    let block_steps = block_steps.min(plan.piece.unwrap_or(usize::MAX));
    let width = even_block(task.n.len(), kernel.dots.len(), 1);
    for m in chunks(&task.m, plan.rows) {
        for n in chunks(&task.n, width) {
            let operands = |k: Range<usize>| {
                let s = if plan.piece.is_some() { pack_s(&n, &k) } else { whole_s };
                let mut v = problem.v.in_place(vector, m.start, k.start);
                if k.end > whole.end {
                    v.grid = last_words.grid([m.len(), 1], vector.word_bytes);
                    // SAFETY: the ranges lie in `V`, and there is room for a word of each row.
                    unsafe { pack(vector, problem.v, (&m, &k), v, staging) };
                }
                (
                    [v.grid, s.in_place(scalar, n.start, k.start).grid],
                    if k.end > whole.end { vector.group } else { k.len() },
                )
            };
            let blocks = chunks(&whole, block_steps).chain(partial.clone()).map(operands);
            let (shape, results) = ([m.len(), n.len()], problem.size[0] * problem.size[1]);
            let method = Method { results, prefetches: plan.prefetches && n.start == task.n.start };
            // SAFETY: the blocks lie within the task, and both operands are words along k.
            unsafe {
                let sums = sum(kernel, (blocks, shape), output.finish, [sums, spare], method);
                output.store(kernel, ([m.start, n.start], shape), sums, spare);
            }
        }
    }
}

/// The words in each block of a dot product over so many.
#[inline]
pub fn block_words(kernel: &Kernel, blocks: Option<&SumBlocks>, words: usize) -> usize {
    blocks.map_or(words, |blocks| blocks.dot_words(words, kernel.lanes))
}

/// Returns the sums over some blocks of k, which are at `to`. Each block has its operands and its steps.
///
/// # Safety
///
/// As for [`run_block`], on each of at least one block. `finish` is for the kernel's accumulator.
#[inline]
pub unsafe fn sum(
    kernel: &Kernel,
    (mut blocks, [m, n]): (impl Iterator<Item = ([Grid; 2], usize)>, [usize; 2]),
    finish: &dyn Finish,
    [to, spare]: [Scratch; 2],
    method: Method,
) -> Grid {
    // SAFETY: each block's sums have the layout of the first's.
    unsafe {
        let (operands, steps) = blocks.next().expect("there is a block");
        let sums = run_block(kernel, operands, [m, n, steps], to, method);
        for (operands, steps) in blocks {
            let terms = run_block(kernel, operands, [m, n, steps], spare, method);
            finish.add(terms.t(), sums.t(), [m * n, 1]);
        }
        sums
    }
}

/// Returns the sums of one block, which are at `to`, row by row.
///
/// # Safety
///
/// The CPU can run the kernel, which has dot products of n columns. The operands are words that
/// are contiguous in k, and the steps are [as many as it reads](Kernel::dot_steps).
unsafe fn run_block(
    kernel: &Kernel,
    [v, s]: [Grid; 2],
    [m, n, steps]: [usize; 3],
    to: Scratch,
    method: Method,
) -> Grid {
    let (k, rest) = (steps >> kernel.vector.group.ilog2(), steps & (kernel.vector.group - 1));
    let to = to.start(m * n * kernel.acc_bytes + DOT_OVERSHOOT);
    let (dot, sums) = (&kernel.dots[n - 1], Grid::dense(to, n, kernel.acc_bytes).t());
    let run = |routine, [row, column, rows, tiles]: [usize; 4]| {
        let v_next = rows as isize * v.strides[0];
        let mut args = DotArgs {
            v: v.at(row, 0),
            v_stride: v.strides[0],
            v_next,
            s: s.at(column, 0),
            s_stride: s.strides[0],
            k,
            rest,
            tiles,
            to: sums.at(row, column),
            ahead: if method.prefetches { v_next } else { 0 },
        };
        // SAFETY: these tiles lie within the operands, and their sums within `to`. They come in the order of
        // their sums, so the rubbish after each is overwritten.
        unsafe { call(routine, &mut args) };
    };
    let is_lone = method.results <= MOST_LONE && k >= SHORTEST_LONE * kernel.lanes;
    if let Some(routine) = kernel.lone_dot.filter(|_| is_lone) {
        (0..m).for_each(|row| (0..n).for_each(|column| run(routine, [row, column, 1, 1])));
        return sums;
    }
    let (tall, left) = (m / dot.rows, m % dot.rows);
    if tall > 0 {
        run(dot.tall, [0, 0, dot.rows, tall]);
    }
    // Single rows wait on their own results, so several are quicker as a tile that overlaps the one before.
    if tall > 0 && left > 1 {
        run(dot.tall, [m - dot.rows, 0, dot.rows, 1]);
    } else if left > 0 {
        run(dot.single, [m - left, 0, 1, left]);
    }
    sums
}
