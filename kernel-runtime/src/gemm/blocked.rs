//! The loop nest of outer products: blocks for the caches, packed as the plan says.

use std::ops::Range;

use super::format::Format;
use super::grid::{Grid, chunks};
use super::operand::{Feed, Packing, Source};
use super::pack::{STAGING_BYTES, pack};
use super::problem::{Problem, Regions, Task};
use super::streaming::{NextBlock, Stream};
use super::tiles::{Block, Scaling};

/// How a problem is cut up. Sizes along m and n are multiples of the tile's, and `kc` of a word's.
#[derive(Clone, Copy, Debug)]
pub struct Blocking {
    /// `mc` by `kc` of `V` stays in L2 while `nc` columns of `S` pass.
    pub mc: usize,
    pub kc: usize,
    pub nc: usize,
    /// The rows that go through all of k before the next are begun.
    pub region: usize,
    /// The columns that are packed, and finished, at a time.
    pub strip: usize,
    /// `None` to read the operand where it is.
    pub v: Option<Packing>,
    pub s: Option<Packing>,
    /// How far ahead to prefetch `V`, in bytes. `None` if both operands are in cache and in place.
    pub ahead: Option<isize>,
    /// Whether the next block of `V` is fetched while this one is used.
    pub fetches_next: bool,
    pub s_stays_in_l2: bool,
}

impl Blocking {
    /// Room for packed `V` and `S`, partial sums, a strip and its transpose, and staging.
    pub fn regions(&self, problem: &Problem) -> Regions<6> {
        let (kernel, output, [m, n, k]) = (problem.kernel, &problem.output, problem.size);
        let when = |is_needed: bool, bytes: usize| if is_needed { bytes } else { 0 };
        let packed = |packing: Option<Packing>, format, lines| {
            packing.map_or(0, |packing| packing.bytes(format, [lines, self.kc]))
        };
        let has_partial_sums = k > self.kc && !output.keeps_partial_sums();
        let needs_partial = has_partial_sums || (output.resumes && !output.is_tiled());
        let strip = when(output.direct(kernel).is_none(), self.mc * self.strip * output.acc_bytes);
        let is_computed = |source| matches!(source, Source::Computed(_));
        Regions::new([
            packed(self.v, &kernel.vector, self.mc),
            packed(self.s, &kernel.scalar, if self.keeps_s(m) { self.nc } else { self.strip }),
            when(needs_partial, partial_rows(self.region, m) * self.nc.min(n) * output.acc_bytes),
            strip,
            strip,
            when(is_computed(problem.v) || is_computed(problem.s), STAGING_BYTES),
        ])
    }

    /// Whether a packed strip of `S` is used again, by another block of `V`.
    fn keeps_s(&self, m: usize) -> bool {
        self.region.min(m) > self.mc
    }

    /// # Safety
    ///
    /// The blocking was planned for the problem. No other thread has the task's part of C, or
    /// `scratch`, which has room for the regions.
    pub unsafe fn run(&self, problem: &Problem, task: &Task, scratch: *mut u8) {
        let [v, s, partial, strip, spare, staging] = self.regions(problem).at(scratch);
        let output = &problem.output;
        for n in chunks(&task.n, self.nc) {
            for m in chunks(&task.m, self.region) {
                let partial = if output.keeps_partial_sums() {
                    output.c.from(m.start, n.start)
                } else {
                    Grid::dense(
                        partial,
                        partial_rows(self.region, problem.size[0]),
                        output.acc_bytes,
                    )
                };
                for k in chunks(&task.k, self.kc) {
                    let starts = task.starts && k.start == task.k.start;
                    let ends = task.ends && k.end == task.k.end;
                    let slab = Task { m: m.clone(), n: n.clone(), k, starts, ends };
                    let pass =
                        Pass { plan: self, problem, slab, partial, v, s, strip, spare, staging };
                    // SAFETY: the caller's promise.
                    unsafe { pass.run() };
                }
            }
        }
    }
}

/// The rows of scratch for a region's partial sums, padded so that columns start on a vector.
pub fn partial_rows(region: usize, m: usize) -> usize {
    region.min(m.next_multiple_of(16))
}

/// One block of k over one region of C.
struct Pass<'p> {
    plan: &'p Blocking,
    problem: &'p Problem<'p>,
    slab: Task,
    /// The region's sums between blocks of k.
    partial: Grid,
    v: *mut u8,
    s: *mut u8,
    strip: *mut u8,
    spare: *mut u8,
    staging: *mut u8,
}

impl Pass<'_> {
    unsafe fn run(&self) {
        let Self { plan, problem: Problem { kernel, output, .. }, slab, .. } = self;
        let words = kernel.vector.words(slab.k.len());
        let direct = output.direct(kernel);
        // SAFETY: every block and strip lies within the slab, and the regions were sized for them.
        unsafe {
            let sums = self.sums_so_far();
            for m in chunks(&slab.m, plan.mc) {
                let (v, unpacked) = self.feed_v(&m);
                let fetches_s = !plan.s_stays_in_l2 || m.start == slab.m.start;
                let mut stream = plan.ahead.map(|ahead| Stream {
                    ahead,
                    unpacked,
                    next_v: self.next_v(&m),
                    fetches_s,
                });
                for n in chunks(&slab.n, plan.strip) {
                    let s = self.feed_s(&n, m.start == slab.m.start);
                    let here =
                        |grid: Grid| grid.from(m.start - slab.m.start, n.start - slab.n.start);
                    let (to, scaling) = match direct {
                        _ if !slab.ends => (here(self.partial), Scaling::default()),
                        Some(scaling) => (output.c.from(m.start, n.start), scaling),
                        None => {
                            (Grid::dense(self.strip, plan.mc, output.acc_bytes), Scaling::default())
                        }
                    };
                    let block = Block {
                        v,
                        s,
                        size: [m.len(), n.len(), words],
                        from: sums.map(here),
                        to,
                        scaling,
                    };
                    let c = Some(output.c.from(m.start, n.start))
                        .filter(|c| c.is_contiguous(0, output.element_bytes));
                    match &mut stream {
                        Some(stream) => stream.run(
                            kernel,
                            &block,
                            if slab.ends { c.or(block.from) } else { Some(to) },
                        ),
                        None => block.run_in_cache(kernel),
                    }
                    if slab.ends && direct.is_none() {
                        output.store(
                            kernel,
                            ([m.start, n.start], [m.len(), n.len()]),
                            to,
                            self.spare,
                        );
                    }
                }
            }
        }
    }

    /// `None` if the folds start here, from the identity.
    unsafe fn sums_so_far(&self) -> Option<Grid> {
        let (Task { m, n, starts, .. }, output) = (&self.slab, &self.problem.output);
        match (starts, output.resumes) {
            (false, _) => Some(self.partial),
            (true, false) => None,
            (true, true) if output.is_tiled() => Some(output.c.from(m.start, n.start)),
            (true, true) => {
                // SAFETY: the region was sized for the slab.
                unsafe { output.load([m.start, n.start], [m.len(), n.len()], self.partial) };
                Some(self.partial)
            }
        }
    }

    /// Where to read these rows, and where the kernel is to pack them from, if it can.
    unsafe fn feed_v(&self, m: &Range<usize>) -> (Feed, Option<Feed>) {
        let (Problem { kernel, v: source, .. }, k) = (self.problem, &self.slab.k);
        let format = &kernel.vector;
        let Some(packing) = self.plan.v else {
            return (where_it_is(*source, format, m.start, k.start), None);
        };
        let packed = packing.feed(format, self.v, k.len());
        let can_copy =
            kernel.copied.is_some() && format.is_plain() && self.slab.n.len() >= kernel.nr;
        let (unpacked, copied) = match *source {
            Source::Matrix(grid)
                if can_copy
                    && self.plan.ahead.is_some()
                    && grid.is_contiguous(0, format.word_bytes) =>
            {
                (
                    Some(where_it_is(*source, format, m.start, k.start)),
                    m.len() - m.len() % kernel.mr,
                )
            }
            _ => (None, 0),
        };
        // SAFETY: the region was sized for a block.
        unsafe {
            pack(
                format,
                *source,
                (&(m.start + copied..m.end), k),
                packed.from(copied, 0),
                self.staging,
            )
        };
        (packed, unpacked)
    }

    /// The block after the one of these rows.
    fn next_v(&self, m: &Range<usize>) -> Option<NextBlock> {
        let (Problem { kernel, v, size, .. }, slab) = (self.problem, &self.slab);
        let (line, step) =
            if m.end < slab.m.end { (m.end, slab.k.start) } else { (slab.m.start, slab.k.end) };
        (self.plan.fetches_next && step < size[2]).then(|| {
            let words = kernel.vector.words(slab.k.len());
            let words_per_tile = words.div_ceil(slab.n.len().div_ceil(kernel.nr));
            NextBlock {
                feed: where_it_is(*v, &kernel.vector, line, step),
                words: 0..words,
                words_per_tile,
            }
        })
    }

    /// Where to read these columns. They are packed just before their first use.
    unsafe fn feed_s(&self, n: &Range<usize>, is_first_use: bool) -> Feed {
        let (Problem { kernel, s: source, size, .. }, k) = (self.problem, &self.slab.k);
        let format = &kernel.scalar;
        let Some(packing) = self.plan.s else {
            return where_it_is(*source, format, n.start, k.start);
        };
        let line = if self.plan.keeps_s(size[0]) { n.start - self.slab.n.start } else { 0 };
        let packed = packing.feed(format, self.s, k.len()).from(line, 0);
        if is_first_use {
            // SAFETY: the region was sized for the strips that are kept.
            unsafe { pack(format, *source, (n, k), packed, self.staging) };
        }
        packed
    }
}

pub fn where_it_is(source: Source, format: &Format, line: usize, step: usize) -> Feed {
    match source {
        Source::Matrix(grid) => Feed::in_place(grid.from(line, step), format),
        Source::Packed(feed, origin) => feed.from(line - origin[0], format.words(step - origin[1])),
        Source::Computed(_) => unreachable!("a computed operand is always packed"),
    }
}
