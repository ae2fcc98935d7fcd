//! The loop nest of tiles: blocks for the caches, packed as the plan says.
//!
//! `docs/architecture.md` has a drawing of it.

mod diagonal;

use std::ops::Range;

use super::streaming::{NextBlock, Stream};
use super::tiles::Block;
use crate::gemm::pack::{OperandData, Words, pack};
use crate::gemm::plan::{Blocking, Problem, Task};
use crate::gemm::table::kernel::Scaling;
use crate::grid::{Grid, chunks};
use crate::scratch::Scratch;

/// # Safety
///
/// As for [`super::task`].
pub unsafe fn run(plan: &Blocking, problem: &Problem, task: &Task, scratch: Scratch) {
    let [v, s, total, running, strip, spare, staging, diagonal] =
        scratch.regions(plan.regions(problem));
    let (output, shapes) = (&problem.output, plan.sum_shapes(problem));
    let grid = |scratch: Scratch, at: usize| scratch.grid(shapes[at], output.acc_bytes);
    let (total, running, strip) = (grid(total, 0), grid(running, 1), grid(strip, 2));
    for n in chunks(&task.n, plan.nc) {
        for m in chunks(&task.m, plan.region) {
            if task.starts && output.resumes && output.partial_sums().is_none() {
                // SAFETY: the region lies in this task's part of C, and `total` is of its shape.
                unsafe { output.load([m.start, n.start], [m.len(), n.len()], total) };
            }
            let scratch = Buffers { v, s, total, running, strip, spare, staging, diagonal };
            let mut has_total = !task.starts || output.resumes;
            // A pass has whole blocks of the sum, or part of one.
            for blocks in chunks(&task.k, plan.kc.max(problem.block_steps())) {
                for k in chunks(&blocks, plan.kc) {
                    let ends = task.ends && k.end == task.k.end;
                    let (opens, closes) = (k.start == blocks.start, k.end == blocks.end);
                    let stage = Stage { has_total, opens, closes, ends };
                    let (m, n) = (m.clone(), n.clone());
                    // SAFETY: the ranges lie in the task, and are within the planned sizes.
                    unsafe { Pass { plan, problem, m, n, k, stage, scratch }.run() };
                }
                has_total = true;
            }
        }
    }
}

/// One thread's scratch, by use.
#[derive(Clone, Copy)]
struct Buffers<'m> {
    v: Scratch<'m>,
    s: Scratch<'m>,
    /// The region's sums over the blocks so far, or its folds so far if there are no blocks,
    /// unless C can hold them.
    total: Grid,
    /// The region's sums within a later block, if that takes several passes.
    running: Grid,
    strip: Grid,
    spare: Scratch<'m>,
    staging: Scratch<'m>,
    diagonal: Scratch<'m>,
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
    scratch: Buffers<'p>,
}

impl Pass<'_> {
    /// # Safety
    ///
    /// As for [`super::task`], with ranges that lie in the task and are within the planned sizes.
    unsafe fn run(&self) {
        let (plan, Problem { kernel, output, .. }) = (self.plan, self.problem);
        let wanted = |m: &Range<usize>, n: &Range<usize>| output.wanted(0, (m, kernel.mr), n);
        for m in chunks(&self.m, plan.mc).filter(|m| !wanted(m, &self.n).is_empty()) {
            let is_whole = |n: &Range<usize>| output.triangle.is_none_or(|it| it.contains([&m, n]));
            let is_first_use = |n: &Range<usize>| wanted(&(self.m.start..m.start), n).is_empty();
            let mut whole = chunks(&self.n, plan.strip).filter(is_whole).peekable();
            // SAFETY: the ranges lie within the pass, and each operand is fed before its use.
            unsafe {
                let (v, unpacked) = self.words_of_v(&m, whole.peek().map_or(0, Range::len));
                let fetches_s = !plan.s_stays_in_l2 || m.start == self.m.start;
                let mut stream = plan.ahead.map(|ahead| Stream {
                    ahead,
                    unpacked,
                    next_v: self.next_v(&m),
                    fetches_s,
                });
                for n in whole {
                    let s = self.words_of_s(&n, is_first_use(&n));
                    self.multiply([v, s], [&m, &n], stream.as_mut(), None);
                }
                let Some(triangle) = output.triangle else { continue };
                for n in chunks(&self.n, plan.strip)
                    .filter(|n| !is_whole(n) && !wanted(&m, n).is_empty())
                {
                    let s = self.words_of_s(&n, is_first_use(&n));
                    self.multiply_on_diagonal(triangle, [v, s], [&m, &n], stream.as_mut());
                }
            }
        }
    }

    /// Folds the pass's steps into one strip of C, and takes its sums to wherever they are due.
    /// With a `copy`, the kernel uses that in place of the strip of C.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`]. The strip lies in the pass, and `v` and `s` are its words.
    unsafe fn multiply(
        &self,
        [v, s]: [Words; 2],
        [m, n]: [&Range<usize>; 2],
        stream: Option<&mut Stream>,
        copy: Option<Grid>,
    ) {
        let (origin, shape) = ([m.start, n.start], [m.len(), n.len()]);
        let Self {
            problem: Problem { kernel, parameters, output, blocks, .. },
            stage,
            scratch,
            ..
        } = self;
        let here = |grid: Grid| grid.from(m.start - self.m.start, n.start - self.n.start);
        let in_c = |c: Grid| copy.unwrap_or(c.from(m.start, n.start));
        let total = output.partial_sums().map_or(here(scratch.total), in_c);
        let (direct, unscaled) = (output.direct(kernel), Scaling::default());
        let finished = direct.map_or((scratch.strip, unscaled), |(c, scaling)| (in_c(c), scaling));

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
        let block = Block {
            parameters,
            v,
            s,
            size,
            from: resumes.then_some(sums),
            to,
            scaling,
            blocks: several,
        };
        let upcoming = match stage.ends {
            true => output.columns().map(in_c).or(is_totalled.then_some(total)).or(block.from),
            false => Some(to),
        };

        debug_assert!(several.is_none() || (kernel.scales && !resumes));
        // SAFETY: the strip lies within the region and within C, and each grid of scratch that is
        // used here was sized for it by `regions`.
        unsafe {
            match stream {
                Some(stream) => stream.run(kernel, &block, upcoming),
                None => block.run_in_cache(kernel),
            }
            if added.is_some() && !kernel.scales {
                output.finish.add(scratch.strip, total, shape);
            }
            // With nothing to scale by, the total is already in C. Otherwise a fold over no steps
            // takes it there, or to the strip.
            if is_totalled && stage.ends && direct.is_none_or(|(_, scaling)| scaling.kind != 0) {
                let ((to, scaling), size) = (finished, [shape[0], shape[1], 0]);
                Block { parameters, v, s, size, from: Some(total), to, scaling, blocks: None }
                    .run_in_cache(kernel);
            }
            match direct {
                _ if !stage.ends => {}
                Some((c, _)) => output.finish_in_place((origin, shape), in_c(c)),
                None => output.store(kernel, (origin, shape), scratch.strip, scratch.spare),
            }
        }
    }

    /// Where to read these rows, and where the kernel is to pack them from, if it can. The first
    /// strip to meet them all has so many columns.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`], with rows of the pass.
    unsafe fn words_of_v(&self, m: &Range<usize>, columns: usize) -> (Words, Option<Words>) {
        let (Problem { kernel, v: source, .. }, k) = (self.problem, &self.k);
        let format = &kernel.vector;
        let Some(packing) = self.plan.v else {
            return (source.in_place(format, m.start, k.start), None);
        };
        let packed = packing.words_in(self.scratch.v, format, [m.len(), k.len()]);
        let can_copy = kernel.copied.is_some() && format.is_plain() && columns >= kernel.nr;
        let (unpacked, copied) = match *source {
            OperandData::Matrix(grid)
                if can_copy
                    && self.plan.ahead.is_some()
                    && grid.is_contiguous(0, format.word_bytes) =>
            {
                (Some(source.in_place(format, m.start, k.start)), m.len() - m.len() % kernel.mr)
            }
            _ => (None, 0),
        };
        let (rest, to) = (m.start + copied..m.end, packed.from(copied, 0));
        // SAFETY: the ranges lie in `V`, and `packed` has room for them.
        unsafe { pack(format, *source, (&rest, k), to, self.scratch.staging) };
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
                source: v.in_place(&kernel.vector, line, step),
                words: 0..words,
                words_per_tile,
            }
        })
    }

    /// Where to read these columns. They are packed just before their first use.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`], with columns of the pass.
    unsafe fn words_of_s(&self, n: &Range<usize>, is_first_use: bool) -> Words {
        let (Problem { kernel, s: source, size, .. }, k) = (self.problem, &self.k);
        let format = &kernel.scalar;
        let Some(packing) = self.plan.s else {
            return source.in_place(format, n.start, k.start);
        };
        let line = if self.plan.keeps_s(size[0]) { n.start - self.n.start } else { 0 };
        let packed =
            packing.words_in(self.scratch.s, format, [line + n.len(), k.len()]).from(line, 0);
        if is_first_use {
            // SAFETY: the ranges lie in `S`, and `packed` has room for them.
            unsafe { pack(format, *source, (n, k), packed, self.scratch.staging) };
        }
        packed
    }
}
