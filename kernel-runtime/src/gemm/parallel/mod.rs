//! Plans a product, takes its scratch, and shares it among threads.

mod batch;
mod rounds;

use std::ops::Range;

pub use self::batch::each_in_batch;
use super::plan::{self, Choice, Plan, Problem, Split, Summation, Task};
use super::run;
use crate::grid::share;
use crate::pool::Buffer;
use crate::scratch::{Scratch, total_bytes};
use crate::tuning::{Tuning, tuning};
use crate::{Error, threads};

/// What the caller said about threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Threading {
    pub limit: Option<usize>,
    /// The parts along C's rows and columns.
    pub split: Option<[usize; 2]>,
}

impl Threading {
    /// The threads for work that could keep `useful` of them busy, and can be cut into `most` tasks.
    #[inline]
    pub fn count(self, useful: usize, most: usize) -> usize {
        let wanted =
            self.split.map_or(useful, |[down, across]| down.saturating_mul(across)).min(most);
        match if wanted > 1 { wanted.min(threads::available(self.limit)) } else { 1 } {
            // Threads beyond the CPUs would only cut the product into worse shapes.
            threads @ 3.. if self.split.is_none() => threads.min(threads::process_cpus().max(2)),
            threads => threads,
        }
    }
}

/// The first of `choices` that cuts each of so many bands into tasks that threads can share evenly, or else
/// the end of the range.
#[inline]
pub fn even_parts(bands: usize, mut choices: Range<usize>, threads: usize) -> usize {
    let plenty = threads * tuning().threads.tasks_per_thread;
    let is_even =
        |parts: &usize| (bands * parts).is_multiple_of(threads) || bands * parts >= plenty;
    choices.find(is_even).unwrap_or(choices.end)
}

/// # Safety
///
/// The two are orientations of one valid [`Problem`], and nothing else is using its C.
pub unsafe fn product(
    orientations: &[Problem; 2],
    summation: Summation,
    threading: Threading,
) -> Result<(), Error> {
    let tuning @ Tuning { threads: limits, .. } = tuning();
    let choice @ Choice { problem, by_dots, cost } = plan::choose(orientations, summation, tuning);
    let threads = threading.count(plan::useful_threads(problem, cost, limits), usize::MAX);
    let parts = match summation {
        Summation::Cheapest => plan::depth_parts(problem, cost, limits),
        Summation::Tiles | Summation::Dots => 1,
    };
    // SAFETY: the problem is valid, its C is this call's alone, and each plan is made for it.
    unsafe {
        if parts > 1 {
            return in_parts_of_k(choice, parts, threads, tuning);
        }
        let plan = Plan::new(problem, by_dots, tuning);
        if threads == 1 {
            let buffer = Buffer::take(plan.scratch_bytes(problem))?;
            run::task(&plan, problem, &problem.whole(), Scratch::of(&buffer));
            return Ok(());
        }
        let split = Split::new((problem, &plan), threads, threading.split, limits);
        match plan {
            Plan::Tiles(blocking) => rounds::run(problem, blocking, (split, threads), limits),
            Plan::Dots(_) => {
                let scratch = ThreadScratch::take(threads, plan.scratch_bytes(problem))?;
                scratch.run(problem, &plan, split, &problem.whole());
                Ok(())
            }
        }
    }
}

/// Scratch for each thread, all taken before any output is written.
pub struct ThreadScratch {
    buffer: Buffer,
    threads: usize,
    bytes: usize,
}

impl ThreadScratch {
    pub fn take(threads: usize, bytes: usize) -> Result<Self, Error> {
        let bytes = bytes.next_multiple_of(4096);
        Ok(Self { buffer: Buffer::take(threads.saturating_mul(bytes))?, threads, bytes })
    }

    /// Gives each task scratch that no other running task has.
    pub fn each(&self, tasks: usize, work: &(dyn Fn(usize, Scratch) + Sync)) {
        threads::run_in_slots(self.threads, tasks, &|task, slot| {
            work(task, Scratch::of(&self.buffer).part(slot * self.bytes, self.bytes));
        });
    }

    /// # Safety
    ///
    /// As for [`run::task`], on the whole.
    unsafe fn run(&self, problem: &Problem, plan: &Plan, split: Split, whole: &Task) {
        self.each(split.tasks(), &|index, scratch| {
            let task = split.task(whole, index);
            if !task.m.is_empty() && !task.n.is_empty() {
                // SAFETY: the tasks of a split have parts of C that are apart.
                unsafe { run::task(plan, problem, &task, scratch) };
            }
        });
    }
}

/// Sums each part of k by itself, and then the parts in order.
///
/// # Safety
///
/// The problem is valid, and nothing else is using its C.
unsafe fn in_parts_of_k(
    Choice { problem, by_dots, .. }: Choice,
    parts: usize,
    threads: usize,
    tuning: &Tuning,
) -> Result<(), Error> {
    let (output, [m, n, k]) = (problem.output, problem.size);
    let bytes = total_bytes([m * n * output.acc_bytes]);
    // The last place is spare, for a transpose.
    let buffer = Buffer::take((parts + 1) * bytes)?;
    let place = |part: usize| Scratch::of(&buffer).part(part * bytes, bytes);
    let sums = |part| place(part).grid([m, n], output.acc_bytes);
    let of_part = |part| Problem { output: output.unfinished(sums(part)), ..*problem };

    let plan = Plan::new(&of_part(0), by_dots, tuning);
    ThreadScratch::take(threads, plan.scratch_bytes(&of_part(0)))?.each(parts, &|part, scratch| {
        let unit = problem.kernel.vector.group.max(64);
        let task = Task { k: share(&(0..k), unit, (part, parts)), ..problem.whole() };
        // SAFETY: each part has sums of its own, laid out as those that the plan was made for.
        unsafe { run::task(&plan, &of_part(part), &task, scratch) };
    });
    // SAFETY: every part has been written, and is of the shape of C.
    unsafe {
        (1..parts).for_each(|part| output.finish.add(sums(part), sums(0), [m * n, 1]));
        output.store(problem.kernel, ([0, 0], [m, n]), sums(0), place(parts));
    }
    Ok(())
}
