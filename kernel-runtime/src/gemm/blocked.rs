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
    /// Room for packed `V` and `S`, the total and the running sums, a strip and its transpose, and
    /// staging.
    pub fn regions(&self, problem: &Problem) -> Regions<7> {
        let (kernel, output, [m, n, _]) = (problem.kernel, &problem.output, problem.size);
        let when = |is_needed: bool, bytes: usize| if is_needed { bytes } else { 0 };
        let packed = |packing: Option<Packing>, format, lines| {
            packing.map_or(0, |packing| packing.bytes(format, [lines, self.kc]))
        };
        let [total, running] = partial_sums(problem, self.kc).map(|is_needed| {
            let rows = when(is_needed, partial_rows(self.region, m));
            rows * self.nc.min(n) * output.acc_bytes
        });
        let strip = when(needs_strip(problem), self.mc * self.strip * output.acc_bytes);
        let is_computed = |source| matches!(source, Source::Computed(_));
        Regions::new([
            packed(self.v, &kernel.vector, self.mc),
            packed(self.s, &kernel.scalar, if self.keeps_s(m) { self.nc } else { self.strip }),
            total,
            running,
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
        let [v, s, total, running, strip, spare, staging] = self.regions(problem).at(scratch);
        let output = &problem.output;
        let rows = partial_rows(self.region, problem.size[0]);
        let [mut total, running] =
            [total, running].map(|at| Grid::dense(at, rows, output.acc_bytes));
        let strip = Grid::dense(strip, self.mc, output.acc_bytes);
        for n in chunks(&task.n, self.nc) {
            for m in chunks(&task.m, self.region) {
                if output.keeps_partial_sums() {
                    total = output.c.from(m.start, n.start);
                } else if task.starts && output.resumes {
                    // SAFETY: the region lies in this task's part of C, and `total` was sized for it.
                    unsafe { output.load([m.start, n.start], [m.len(), n.len()], total) };
                }
                let scratch = Scratch { v, s, total, running, strip, spare, staging };
                let mut has_total = !task.starts || output.resumes;
                // A pass has whole blocks of the sum, or part of one.
                for blocks in chunks(&task.k, self.kc.max(problem.block_steps())) {
                    for k in chunks(&blocks, self.kc) {
                        let ends = task.ends && k.end == task.k.end;
                        let (opens, closes) = (k.start == blocks.start, k.end == blocks.end);
                        let stage = Stage { has_total, opens, closes, ends };
                        let (m, n) = (m.clone(), n.clone());
                        // SAFETY: the ranges lie in the task, and are within the planned sizes.
                        unsafe { Pass { plan: self, problem, m, n, k, stage, scratch }.run() };
                    }
                    has_total = true;
                }
            }
        }
    }
}

/// Whether passes of `kc` steps need scratch for the total, and for the running sums.
pub fn partial_sums(problem: &Problem, kc: usize) -> [bool; 2] {
    let (output, k, block) = (&problem.output, problem.size[2], problem.block_steps());
    [
        (output.resumes || k > kc.min(block)) && !output.keeps_partial_sums(),
        problem.blocks.is_some() && kc < block,
    ]
}

/// Whether some sums leave the kernel through scratch, for Rust code to add or to finish.
pub fn needs_strip(problem: &Problem) -> bool {
    let kernel = problem.kernel;
    problem.output.direct(kernel).is_none() || (problem.blocks.is_some() && !kernel.scales)
}

/// The rows of scratch for a region's partial sums. Columns start on a vector, and are an odd
/// number of those apart, so that neighbours fall in different sets of the cache.
pub fn partial_rows(region: usize, m: usize) -> usize {
    (region.min(m).div_ceil(16) | 1) * 16
}

/// One thread's scratch, by use.
#[derive(Clone, Copy)]
struct Scratch {
    v: *mut u8,
    s: *mut u8,
    /// The region's sums over the blocks so far, or its folds so far if there are no blocks. This
    /// is C itself if C can hold them.
    total: Grid,
    /// The region's sums within a later block, if that takes several passes.
    running: Grid,
    strip: Grid,
    spare: *mut u8,
    staging: *mut u8,
}

/// Where some steps of k stand in their folds. A fold that has no blocks counts as one.
#[derive(Clone, Copy)]
struct Stage {
    /// Whether anything came before their block: another block, an earlier task, or C.
    has_total: bool,
    /// Whether they are the first of their block, and the last.
    opens: bool,
    closes: bool,
    /// Whether they are the last of all.
    ends: bool,
}

/// At most `kc` steps of k over one region of C.
struct Pass<'p> {
    plan: &'p Blocking,
    problem: &'p Problem<'p>,
    m: Range<usize>,
    n: Range<usize>,
    k: Range<usize>,
    stage: Stage,
    scratch: Scratch,
}

impl Pass<'_> {
    unsafe fn run(&self) {
        let plan = self.plan;
        for m in chunks(&self.m, plan.mc) {
            // SAFETY: the ranges lie within the pass, and each operand is fed before its use.
            unsafe {
                let (v, unpacked) = self.feed_v(&m);
                let fetches_s = !plan.s_stays_in_l2 || m.start == self.m.start;
                let mut stream = plan.ahead.map(|ahead| Stream {
                    ahead,
                    unpacked,
                    next_v: self.next_v(&m),
                    fetches_s,
                });
                for n in chunks(&self.n, plan.strip) {
                    let s = self.feed_s(&n, m.start == self.m.start);
                    self.multiply([v, s], [m.start, n.start], [m.len(), n.len()], stream.as_mut());
                }
            }
        }
    }

    /// Folds the pass's steps into one strip of C, and takes its sums to wherever they are due.
    unsafe fn multiply(
        &self,
        [v, s]: [Feed; 2],
        origin: [usize; 2],
        shape: [usize; 2],
        stream: Option<&mut Stream>,
    ) {
        let Self { problem: Problem { kernel, output, blocks, .. }, stage, scratch, .. } = self;
        let here = |grid: Grid| grid.from(origin[0] - self.m.start, origin[1] - self.n.start);
        let (c, total) = (output.c.from(origin[0], origin[1]), here(scratch.total));
        let (direct, unscaled) = (output.direct(kernel), Scaling::default());
        let finished = direct.map_or((scratch.strip, unscaled), |scaling| (c, scaling));

        // The first block of a sum is its total, and a fold with no blocks resumes from the total.
        let later_block = blocks.filter(|_| stage.has_total);
        let sums = if later_block.is_some() { here(scratch.running) } else { total };
        let resumes = !stage.opens || (stage.has_total && blocks.is_none());
        let added = later_block.filter(|_| stage.closes);
        let several = blocks.filter(|blocks| self.k.len() > blocks.steps);
        let is_totalled = added.is_some() || several.is_some();
        let (to, scaling) = match added {
            Some(blocks) if kernel.scales => (total, blocks.adding),
            Some(_) => (scratch.strip, unscaled),
            None if stage.ends && !is_totalled => finished,
            None => (sums, unscaled),
        };
        let size = [shape[0], shape[1], kernel.vector.words(self.k.len())];
        let block =
            Block { v, s, size, from: resumes.then_some(sums), to, scaling, blocks: several };
        let upcoming = match stage.ends {
            true if c.is_contiguous(0, output.element_bytes) => Some(c),
            true => is_totalled.then_some(total).or(block.from),
            false => Some(to),
        };

        // SAFETY: the strip lies within the region and within C, and each grid of scratch that is
        // used here was sized for it by `regions`.
        unsafe {
            match stream {
                Some(stream) => stream.run(kernel, &block, upcoming),
                None => block.run_in_cache(kernel),
            }
            if let Some(blocks) = added.filter(|_| !kernel.scales) {
                (blocks.add)(scratch.strip, total, shape);
            }
            // With nothing to scale by, the total is already in C. Otherwise a fold over no steps
            // takes it there, or to the strip.
            if is_totalled && stage.ends && direct.is_none_or(|scaling| scaling.kind != 0) {
                let ((to, scaling), size) = (finished, [shape[0], shape[1], 0]);
                Block { v, s, size, from: Some(total), to, scaling, blocks: None }
                    .run_in_cache(kernel);
            }
            if stage.ends && direct.is_none() {
                output.store(kernel, (origin, shape), scratch.strip, scratch.spare);
            }
        }
    }

    /// Where to read these rows, and where the kernel is to pack them from, if it can.
    unsafe fn feed_v(&self, m: &Range<usize>) -> (Feed, Option<Feed>) {
        let (Problem { kernel, v: source, .. }, k) = (self.problem, &self.k);
        let format = &kernel.vector;
        let Some(packing) = self.plan.v else {
            return (where_it_is(*source, format, m.start, k.start), None);
        };
        let packed = packing.feed(format, self.scratch.v, k.len());
        let can_copy = kernel.copied.is_some() && format.is_plain() && self.n.len() >= kernel.nr;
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
        // SAFETY: the scratch was sized for `mc` rows of the whole pass.
        unsafe {
            pack(
                format,
                *source,
                (&(m.start + copied..m.end), k),
                packed.from(copied, 0),
                self.scratch.staging,
            )
        };
        (packed, unpacked)
    }

    /// The block after the one of these rows.
    fn next_v(&self, m: &Range<usize>) -> Option<NextBlock> {
        let Problem { kernel, v, size, .. } = self.problem;
        let (line, step) =
            if m.end < self.m.end { (m.end, self.k.start) } else { (self.m.start, self.k.end) };
        (self.plan.fetches_next && step < size[2]).then(|| {
            let words = kernel.vector.words(self.k.len());
            let words_per_tile = words.div_ceil(self.n.len().div_ceil(kernel.nr));
            NextBlock {
                feed: where_it_is(*v, &kernel.vector, line, step),
                words: 0..words,
                words_per_tile,
            }
        })
    }

    /// Where to read these columns. They are packed just before their first use.
    unsafe fn feed_s(&self, n: &Range<usize>, is_first_use: bool) -> Feed {
        let (Problem { kernel, s: source, size, .. }, k) = (self.problem, &self.k);
        let format = &kernel.scalar;
        let Some(packing) = self.plan.s else {
            return where_it_is(*source, format, n.start, k.start);
        };
        let line = if self.plan.keeps_s(size[0]) { n.start - self.n.start } else { 0 };
        let packed = packing.feed(format, self.scratch.s, k.len()).from(line, 0);
        if is_first_use {
            // SAFETY: the region was sized for the strips that are kept.
            unsafe { pack(format, *source, (n, k), packed, self.scratch.staging) };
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
