//! Products of a few columns, as dot products along k. `V` is read once, where it is.

use std::ops::Range;

use crate::gemm::output::Finish;
use crate::gemm::pack::{OperandData, Packing, pack};
use crate::gemm::plan::{Dots, Problem, SumBlocks, Task};
use crate::gemm::table::kernel::{DOT_OVERSHOOT, DotArgs, Kernel, call};
use crate::grid::{Grid, chunks, even_block};
use crate::scratch::Scratch;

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

    // Steps that do not fill a word are a block of their own, since `V` cannot be read past them.
    let whole = task.k.start..task.k.end - task.k.len() % vector.group;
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
                ([v.grid, s.in_place(scalar, n.start, k.start).grid], vector.words(k.len()))
            };
            let blocks = chunks(&whole, block_steps).chain(partial.clone()).map(operands);
            let (shape, prefetches) =
                ([m.len(), n.len()], plan.prefetches && n.start == task.n.start);
            // SAFETY: the blocks lie within the task, and both operands are words along k.
            unsafe {
                let sums = sum(kernel, (blocks, shape), output.finish, [sums, spare], prefetches);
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

/// Returns the sums over some blocks of k, which are at `to`. Each block has its operands and its words.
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
    prefetches: bool,
) -> Grid {
    // SAFETY: each block's sums have the layout of the first's.
    unsafe {
        let (operands, words) = blocks.next().expect("there is a block");
        let sums = run_block(kernel, operands, [m, n, words], to, prefetches);
        for (operands, words) in blocks {
            let terms = run_block(kernel, operands, [m, n, words], spare, prefetches);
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
    let (tall, rest) = (m / dot.rows, m % dot.rows);
    // Single rows wait on their own results, so several are quicker as a tile that overlaps the one before.
    let last = if tall > 0 && rest > 1 {
        (dot.tall, m - dot.rows, dot.rows, 1)
    } else {
        (dot.single, m - rest, 1, rest)
    };
    for (routine, row, rows, tiles) in [(dot.tall, 0, dot.rows, tall), last] {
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
