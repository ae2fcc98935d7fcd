//! Runs a product: plans it, takes its scratch, and shares it among threads.

use super::blocked::Blocking;
use super::format::Format;
use super::grid::{Grid, chunks, even_block, share};
use super::operand::{Packing, Source};
use super::pack::pack;
use super::plan::{self, Choice, Method};
use super::problem::{Problem, Task};
use super::split::{self, Split};
use super::sum::{Add, Summation};
use crate::pool::Buffer;
use crate::{Error, cpu, threads};

/// Each thread's share of the panels that threads pack for one another.
const SHARED_BYTES: usize = 4 << 20;
/// Sharing fewer lines than this at a time would repack the other operand too often.
const FEWEST_SHARED_LINES: usize = 256;

/// What the caller said about threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Threading {
    pub limit: Option<usize>,
    /// The parts along C's rows and columns.
    pub split: Option<[usize; 2]>,
}

/// # Safety
///
/// The two are orientations of one valid [`Problem`], and nothing else is using its C.
pub unsafe fn run(
    orientations: &[Problem; 2],
    summation: Summation,
    add: Add,
    threading: Threading,
) -> Result<(), Error> {
    let choice = plan::choose(orientations, summation);
    let problem = choice.problem;
    let wanted = match threading.split {
        Some([down, across]) => down.saturating_mul(across),
        None => split::useful_threads(problem, choice.cost),
    };
    let threads = if wanted > 1 { wanted.min(threads::available(threading.limit)) } else { 1 };
    let parts = match summation {
        Summation::Cheapest => split::depth_parts(problem, choice.cost),
        Summation::Tiles | Summation::Dots => 1,
    };
    // SAFETY: the caller's promise.
    unsafe {
        if parts > 1 {
            return run_in_depth(choice, parts, add, threads);
        }
        let method = choice.method(problem, cpu::caches());
        if threads == 1 {
            let scratch = Buffer::take(method.scratch_bytes(problem))?;
            method.run(problem, &problem.whole(), scratch.as_ptr());
            return Ok(());
        }
        let split = split_of(problem, &method, threads, threading.split);
        match method {
            Method::Blocked(blocking) => run_in_rounds(problem, blocking, split, threads),
            Method::Dots(_) => {
                let seats = Seats::take(threads, method.scratch_bytes(problem))?;
                seats.run(problem, &method, split, &problem.whole());
                Ok(())
            }
        }
    }
}

fn split_of(
    problem: &Problem,
    method: &Method,
    threads: usize,
    fixed: Option<[usize; 2]>,
) -> Split {
    let (kernel, [m, n, _]) = (problem.kernel, problem.size);
    let (units, fetches, least) = match method {
        Method::Blocked(Blocking { v, s, mc, .. }) => {
            let fetch = |packing: &Option<Packing>| if packing.is_some() { 32 } else { 16 };
            (
                [kernel.mr, kernel.nr],
                [fetch(v), fetch(s)],
                [FEWEST_SHARED_LINES.max(*mc), 2 * FEWEST_SHARED_LINES],
            )
        }
        Method::Dots(_) => ([16, n], [0, 0], [2 * FEWEST_SHARED_LINES, n]),
    };
    match fixed {
        Some([down, across]) if problem.output.is_transposed => {
            Split::fixed([m, n], units, [across, down])
        }
        Some(parts) => Split::fixed([m, n], units, parts),
        None => Split::best([m, n], units, fetches, threads).refined([m, n], least),
    }
}

/// Scratch for each thread, all taken before any output is written.
struct Seats {
    buffer: Buffer,
    threads: usize,
    bytes: usize,
}

impl Seats {
    fn take(threads: usize, bytes: usize) -> Result<Self, Error> {
        let bytes = bytes.next_multiple_of(4096);
        Ok(Self { buffer: Buffer::take(threads.saturating_mul(bytes))?, threads, bytes })
    }

    fn each(&self, tasks: usize, work: &(dyn Fn(usize, *mut u8) + Sync)) {
        threads::run_in_slots(self.threads, tasks, &|task, seat| {
            work(task, self.buffer.as_ptr().wrapping_add(seat * self.bytes));
        });
    }

    unsafe fn run(&self, problem: &Problem, method: &Method, split: Split, whole: &Task) {
        self.each(split.tasks(), &|index, scratch| {
            let task = split.task(whole, index);
            if !task.m.is_empty() && !task.n.is_empty() {
                // SAFETY: tasks have parts of C that are apart, and seats have scratch that is.
                unsafe { method.run(problem, &task, scratch) };
            }
        });
    }
}

/// Sums each part of k by itself, and then the parts in order.
unsafe fn run_in_depth(
    choice: Choice,
    parts: usize,
    add: Add,
    threads: usize,
) -> Result<(), Error> {
    let (problem, output) = (choice.problem, choice.problem.output);
    let [m, n, k] = problem.size;
    let bytes = (m * n * output.acc_bytes).next_multiple_of(64);
    let buffer = Buffer::take((parts + 1) * bytes)?;
    let sums =
        |part: usize| Grid::dense(buffer.as_ptr().wrapping_add(part * bytes), m, output.acc_bytes);
    let of_part = |part| Problem { output: output.unfinished(sums(part)), ..*problem };

    let method = choice.method(&of_part(0), cpu::caches());
    Seats::take(threads, method.scratch_bytes(&of_part(0)))?.each(parts, &|part, scratch| {
        let task = Task { k: share(&(0..k), 64, (part, parts)), ..problem.whole() };
        // SAFETY: each part has its own sums, and each seat its own scratch.
        unsafe { method.run(&of_part(part), &task, scratch) };
    });
    // SAFETY: every part has been written, and the last place in the buffer is spare.
    unsafe {
        (1..parts).for_each(|part| add(sums(part), sums(0), [m * n, 1]));
        output.store(problem.kernel, ([0, 0], [m, n]), sums(0), sums(parts).first);
    }
    Ok(())
}

/// An operand that several tasks would pack, and that all threads pack once instead.
#[derive(Clone, Copy)]
struct Shared<'a> {
    packing: Packing,
    format: &'a Format,
    source: Source<'a>,
    unit: usize,
}

/// Runs the product in rounds, each as large as lets its shared operands fit their buffer.
unsafe fn run_in_rounds(
    problem: &Problem,
    own: Blocking,
    split: Split,
    threads: usize,
) -> Result<(), Error> {
    let (kernel, whole) = (problem.kernel, problem.whole());
    let share_if =
        |axis: usize, packing: Option<Packing>, format: &'static Format, source, unit| {
            // An operand that fits in L2 is packed sooner than it is fetched from another core's.
            let bytes = (problem.size[axis] * problem.size[2]).saturating_mul(format.source_bytes);
            let is_worth_it = split.parts[1 - axis] > 1 && bytes > cpu::caches().l2 / 2;
            Some(Shared { packing: packing.filter(|_| is_worth_it)?, format, source, unit })
        };
    let mut shared = [
        share_if(0, own.v, &kernel.vector, problem.v, kernel.mr),
        share_if(1, own.s, &kernel.scalar, problem.s, kernel.nr),
    ];
    let round = round_size(problem, own.kc, &shared, threads).unwrap_or_else(|| {
        shared = [None; 2];
        problem.size
    });
    let sizes = [0, 1].map(|axis| {
        shared[axis].map_or(0, |it| {
            it.packing.bytes(it.format, [round[axis], round[2]]).next_multiple_of(64)
        })
    });
    let panels = Buffer::take(sizes[0] + sizes[1])?;
    let unshared =
        |axis: usize, packing: Option<Packing>| packing.filter(|_| shared[axis].is_none());
    let method = Method::Blocked(Blocking { v: unshared(0, own.v), s: unshared(1, own.s), ..own });
    let seats = Seats::take(threads, method.scratch_bytes(problem))?;

    for n in chunks(&whole.n, round[1]) {
        for m in chunks(&whole.m, round[0]) {
            for k in chunks(&whole.k, round[2]) {
                let mut sources = [problem.v, problem.s];
                for (axis, lines) in [&m, &n].into_iter().enumerate() {
                    let Some(Shared { packing, format, source, unit }) = shared[axis] else {
                        continue;
                    };
                    let feed = packing.feed(
                        format,
                        panels.as_ptr().wrapping_add(axis * sizes[0]),
                        k.len(),
                    );
                    seats.each(threads, &|part, scratch| {
                        let own = share(lines, unit, (part, threads));
                        // SAFETY: parts are whole panels that are apart, and a seat is large
                        // enough to stage in if anything is computed.
                        unsafe {
                            pack(
                                format,
                                source,
                                (&own, &k),
                                feed.from(own.start - lines.start, 0),
                                scratch,
                            )
                        };
                    });
                    sources[axis] = Source::Packed(feed, [lines.start, k.start]);
                }
                let (starts, ends) = (k.start == 0, k.end == whole.k.end);
                let task = Task { m: m.clone(), n: n.clone(), k, starts, ends };
                // SAFETY: the shared operands are packed over the whole round.
                unsafe {
                    seats.run(
                        &Problem { v: sources[0], s: sources[1], ..*problem },
                        &method,
                        split,
                        &task,
                    )
                };
            }
        }
    }
    Ok(())
}

/// `None` if k is too deep to share anything.
fn round_size(
    problem: &Problem,
    kc: usize,
    shared: &[Option<Shared>; 2],
    threads: usize,
) -> Option<[usize; 3]> {
    let room = threads * SHARED_BYTES / shared.iter().flatten().count().max(1);
    // Partial sums outlive a round only in C, which holds whole blocks of a sum.
    let k = problem.size[2].max(1);
    let shallowest = match problem.blocks {
        _ if !problem.output.keeps_partial_sums() => k,
        Some(blocks) => kc.max(blocks.steps).min(k),
        None => kc,
    };
    let mut round = problem.size;
    for (axis, operand) in shared.iter().enumerate() {
        let Some(Shared { packing, format, unit, .. }) = *operand else { continue };
        let lines = room / packing.bytes(format, [unit, shallowest]) * unit;
        if lines < FEWEST_SHARED_LINES.min(round[axis]) {
            return None;
        }
        round[axis] = even_block(round[axis], lines, unit);
        let blocks = room / packing.bytes(format, [round[axis], shallowest]);
        round[2] = round[2].min(blocks.max(1).saturating_mul(shallowest));
    }
    Some(round)
}
