//! The blocks of a product that has no C, and the tasks that take them.

use std::ops::Range;
use std::sync::OnceLock;

use super::Order;
use crate::Error;
use crate::gemm::output::{Finish, Output, finish_zeros};
use crate::gemm::parallel::{ThreadScratch, Threading, even_parts};
use crate::gemm::plan::{self, Choice, Plan, Problem, Summation, Task};
use crate::gemm::run;
use crate::grid::{even_block, share};
use crate::scratch::Scratch;
use crate::tuning::tuning;

/// Computes any block of one product. How it does depends on the product alone, and not on the threads.
pub trait Blocks: Sync {
    /// The rows and columns of a block. Each block starts at multiples of these.
    fn shape(&self) -> [usize; 2];

    /// Fewer rows of a block may be run, from a multiple of this.
    fn row_unit(&self) -> usize {
        self.shape()[0]
    }

    fn useful_threads(&self) -> usize;

    fn scratch_bytes(&self) -> usize;

    /// # Safety
    ///
    /// The ranges are a block of the product, and `finish` is for its sums. Nothing else is using the scratch.
    unsafe fn run(&self, block: [Range<usize>; 2], finish: &dyn Finish, scratch: Scratch);
}

/// A product by a kernel's tiles or dot products.
pub struct Dense<'a> {
    /// Its size is that of one block, which is what the plan is made for.
    problem: Problem<'a>,
    plan: Plan,
    useful_threads: usize,
}

/// A product whose alpha is zero.
pub struct Zeros;

impl<'a> Dense<'a> {
    /// The two are orientations of one valid problem.
    #[inline]
    pub fn new(orientations: [Problem<'a>; 2], summation: Summation) -> Self {
        let tuning = tuning();
        let of_block = |problem: Problem<'a>| {
            let (Problem { kernel, output, size: [m, n, k], .. }, mut most) =
                (problem, tuning.reductions.block);
            if output.is_transposed {
                most.reverse();
            }
            // A packed operand can be entered only at a panel.
            let size = [
                even_block(m, most[0], kernel.mr).min(m),
                even_block(n, most[1], kernel.nr).min(n),
                k,
            ];
            Problem { size, ..problem }
        };
        let blocks = orientations.map(of_block);
        let Choice { problem, by_dots, cost } = plan::choose(&blocks, summation, tuning);
        let whole = &orientations
            [usize::from(problem.output.is_transposed != orientations[0].output.is_transposed)];
        let count: f32 =
            (0..2).map(|axis| whole.size[axis] as f32 / problem.size[axis] as f32).product();
        let useful_threads = plan::useful_threads(whole, cost * count, &tuning.threads);
        // Whether `V` is in cache depends on the whole of it. The scratch of dot products does not.
        let all_of_v =
            Problem { size: [whole.size[0], problem.size[1], problem.size[2]], ..*problem };
        let plan = Plan::new(if by_dots { &all_of_v } else { problem }, by_dots, tuning);
        Self { problem: *problem, plan, useful_threads }
    }
}

impl Blocks for Dense<'_> {
    #[inline]
    fn shape(&self) -> [usize; 2] {
        let [m, n, _] = self.problem.size;
        self.problem.output.upright([m, n])
    }

    #[inline]
    fn row_unit(&self) -> usize {
        let Problem { kernel, output, .. } = self.problem;
        output.upright([kernel.mr, kernel.nr])[0]
    }

    #[inline]
    fn useful_threads(&self) -> usize {
        self.useful_threads
    }

    #[inline]
    fn scratch_bytes(&self) -> usize {
        self.plan.scratch_bytes(&self.problem)
    }

    #[inline]
    unsafe fn run(&self, block: [Range<usize>; 2], finish: &dyn Finish, scratch: Scratch) {
        let problem = Problem { output: Output { finish, ..self.problem.output }, ..self.problem };
        let [m, n] = problem.output.upright(block);
        // SAFETY: the task lies within the operands, and is no larger than what was planned for.
        unsafe { run::task(&self.plan, &problem, &Task { m, n, ..problem.whole() }, scratch) }
    }
}

impl Blocks for Zeros {
    #[inline]
    fn shape(&self) -> [usize; 2] {
        tuning().reductions.block
    }

    #[inline]
    fn useful_threads(&self) -> usize {
        1
    }

    #[inline]
    fn scratch_bytes(&self) -> usize {
        0
    }

    #[inline]
    unsafe fn run(&self, block: [Range<usize>; 2], finish: &dyn Finish, _: Scratch) {
        // SAFETY: the block lies in the product.
        unsafe { finish_zeros(finish, block) }
    }
}

/// Starts the state of some rows, has the last argument fill it through a `Finish`, and ends it as this part
/// of so many.
type WithState<'a> =
    dyn Fn(Range<usize>, (usize, usize), &dyn Fn(&dyn Finish)) -> Result<(), Error> + Sync + 'a;

/// # Safety
///
/// The product is m×n, and neither is zero. Each `Finish` is for its sums.
#[inline]
pub unsafe fn each_task(
    blocks: &dyn Blocks,
    [m, n]: [usize; 2],
    (order, threading): (Order, Threading),
    with_state: &WithState,
) -> Result<(), Error> {
    let (limits, [mut height, width]) = (&tuning().reductions, blocks.shape());
    let across = n.div_ceil(width);
    let threads =
        threading.count(blocks.useful_threads(), m.div_ceil(height).saturating_mul(across));
    // Each part of a selection starts with no limit to reject values by, so threads take rows if they can.
    if order == Order::Any {
        let fewest = m.div_ceil(height);
        let bands = even_parts(1, fewest..fewest.max(m / limits.fewest_rows), threads);
        height = height.min(m.div_ceil(bands).next_multiple_of(blocks.row_unit()));
    }
    let bands = m.div_ceil(height);
    let parts = match order {
        Order::Any => even_parts(bands, 1..across, threads),
        Order::Fixed => (limits.ordered_tasks / bands).clamp(1, across),
        Order::Sequential => 1,
    };

    let failure = OnceLock::new();
    ThreadScratch::take(threads, blocks.scratch_bytes())?.each(bands * parts, &|task, scratch| {
        let (rows, part) =
            (task / parts * height..m.min((task / parts + 1) * height), (task % parts, parts));
        let own = share(&(0..across), 1, part);
        let outcome = with_state(rows.clone(), part, &|finish| {
            for (nth, scattered) in scattered(own.len()).enumerate() {
                let at = own.start + if order == Order::Any { scattered } else { nth };
                // SAFETY: this is a block of the product, and the scratch is this task's.
                unsafe {
                    blocks.run([rows.clone(), at * width..n.min((at + 1) * width)], finish, scratch)
                };
            }
        });
        _ = outcome.map_err(|error| failure.set(error));
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// Each of `0..count`, with its bits reversed. If the columns are sorted from worst to best, then in their own
/// order every value would displace another, and in this one only those of a few blocks do.
#[inline]
fn scattered(count: usize) -> impl Iterator<Item = usize> {
    let bits = count.next_power_of_two().ilog2();
    let reversed = move |at: usize| at.reverse_bits().unbounded_shr(usize::BITS - bits);
    (0..1 << bits).map(reversed).filter(move |&at| at < count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scattered_order_has_each_block_once_and_few_that_are_the_highest_yet() {
        for count in 1..200 {
            let mut order: Vec<usize> = scattered(count).collect();
            let records =
                (0..count).filter(|&at| order[..at].iter().all(|&earlier| earlier < order[at]));
            assert!(records.count() <= 2 + count.ilog2() as usize);
            order.sort_unstable();
            assert!(order.into_iter().eq(0..count));
        }
    }
}
