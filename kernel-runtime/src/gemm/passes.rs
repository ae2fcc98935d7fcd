//! The rules for how `V` is brought to the kernel. The first that applies is taken.

use super::grid::Grid;
use super::operand::{Packing, Source};
use super::problem::Problem;
use crate::cpu::{CACHE_LINE, Caches};

pub const PAGE: usize = 4096;
const DEEPEST_BLOCK: usize = 512;
/// Up to these many columns, a copy of `V` does not repay itself: at any alignment, and at the best.
const FEW_COLUMNS: usize = 24;
pub const SOME_COLUMNS: usize = 96;

/// The first decisions of a `Blocking`.
#[derive(Clone, Copy)]
pub struct Passes {
    /// Words of k, and rows, in a block: at most.
    pub depth: usize,
    pub rows: usize,
    pub packs: bool,
    pub ahead: Option<isize>,
    pub fetches_next: bool,
}

pub fn choose(problem: &Problem, s: Option<Packing>, caches: Caches) -> Passes {
    let (kernel, [m, n, k]) = (problem.kernel, problem.size);
    let format = &kernel.vector;
    let (words, pitch) = (format.words(k), kernel.padded_mr * format.word_bytes);
    let rules = Rules { problem, caches, m, n, words, pitch };
    let is_s_in_place = s.is_none() && !matches!(problem.s, Source::Packed(..));
    match problem.v {
        Source::Matrix(v) if format.is_plain() && v.is_contiguous(0, format.word_bytes) => {
            let in_cache =
                if is_s_in_place { rules.cached(v).or_else(|| rules.dense(v)) } else { None };
            in_cache
                .or_else(|| rules.once_through(v))
                .or_else(|| rules.without_copy(v, s))
                .or_else(|| rules.panel_by_panel(v.strides[1].unsigned_abs()))
        }
        Source::Packed(..) if n <= kernel.nr => {
            let depth = caches.l2 / 4 / (n * kernel.scalar.word_bytes);
            Some(Passes { depth, ahead: Some(PAGE as isize), ..rules.blocks() })
        }
        Source::Packed(..) => rules.panel_by_panel(pitch),
        _ => None,
    }
    .unwrap_or_else(|| rules.blocks())
}

struct Rules<'p> {
    problem: &'p Problem<'p>,
    caches: Caches,
    m: usize,
    n: usize,
    words: usize,
    /// The bytes of one step of a packed panel.
    pitch: usize,
}

impl Rules<'_> {
    fn in_place(depth: usize, rows: usize, ahead: Option<isize>) -> Passes {
        Passes { depth, rows, packs: false, ahead, fetches_next: false }
    }

    /// Whether each vector is one whole cache line, so that none is fetched in vain.
    fn is_by_lines(&self, v: Grid) -> bool {
        let kernel = self.problem.kernel;
        kernel.lanes * kernel.vector.word_bytes >= CACHE_LINE
            && (v.first.addr() | v.strides[1] as usize).is_multiple_of(CACHE_LINE)
    }

    /// Everything is near enough to be read where it is, with no prefetch.
    fn cached(&self, v: Grid) -> Option<Passes> {
        let (kernel, Caches { l1, l2, .. }) = (self.problem.kernel, self.caches);
        let room = match self.n {
            // On short lines, the tall tiles of one column gain more than a prefetch from L3 would.
            1 if v.strides[1].unsigned_abs() <= PAGE / 4 => 2 * l2,
            n if n <= kernel.nr => l2 / 4 * 3,
            n if n <= FEW_COLUMNS || self.is_by_lines(v) => l2 / 16,
            _ => l1 / 2,
        };
        let span = v.strides[1].unsigned_abs().saturating_mul(self.words);
        let others = self
            .n
            .saturating_mul(self.m.saturating_add(self.words))
            .saturating_mul(kernel.acc_bytes);
        (span <= room && others <= l2 / 2).then(|| Self::in_place(self.words, self.m, None))
    }

    /// One tile takes all of `V`, which is as good as packed.
    fn dense(&self, v: Grid) -> Option<Passes> {
        let kernel = self.problem.kernel;
        let (word_bytes, tallest) = (kernel.vector.word_bytes, kernel.tallest());
        let is_aligned =
            (v.first.addr() | v.strides[1] as usize).is_multiple_of(kernel.lanes * word_bytes);
        (is_aligned && self.m <= tallest && v.strides[1].unsigned_abs() <= tallest * word_bytes)
            .then(|| {
                let ahead = self.blocks().ahead.filter(|_| self.m == kernel.mr);
                Self::in_place(self.caches.l2 / 4 / (tallest * word_bytes), self.m, ahead)
            })
    }

    /// One tile of columns reads `V` just once.
    fn once_through(&self, v: Grid) -> Option<Passes> {
        const STREAMS: usize = 8;
        let kernel = self.problem.kernel;
        if self.n > kernel.nr {
            None
        } else if self.m * kernel.vector.word_bytes >= PAGE / 2 {
            // Nothing would hide a walk down it, so it is read along its lines.
            let rows = self.caches.l2
                / 4
                / (self.n * kernel.acc_bytes).max(STREAMS * kernel.vector.word_bytes);
            Some(Self::in_place(STREAMS, rows, Some(2 * self.pitch as isize)))
        } else {
            let Passes { depth, rows, .. } = self.blocks();
            Some(Self::in_place(depth, rows, Some(2 * kernel.prefetch as isize * v.strides[1])))
        }
    }

    /// Too few columns would use a copy, so `V` is read where it is while its next block arrives.
    fn without_copy(&self, v: Grid, s: Option<Packing>) -> Option<Passes> {
        let (kernel, stride) = (self.problem.kernel, v.strides[1]);
        // Steps that are a large power of two apart compete for a few of L2's sets.
        let period = 1usize << stride.trailing_zeros().min(20);
        let step_bytes = if period >= PAGE / 2 { period } else { self.pitch };
        let depth = (self.caches.l2 / 8 / step_bytes).clamp(64, DEEPEST_BLOCK);
        let most = match period {
            _ if !self.is_by_lines(v) => FEW_COLUMNS,
            ..PAGE => SOME_COLUMNS,
            PAGE => SOME_COLUMNS / 2,
            _ => FEW_COLUMNS,
        };
        let is_along_k = |s: Grid| s.is_contiguous(1, kernel.scalar.source_bytes);
        let applies = self.n <= most
            && stride != 0
            && self.pitch >= 2 * CACHE_LINE
            && (s == Some(Packing::Lines)
                || matches!(self.problem.s, Source::Matrix(s) if is_along_k(s)));
        applies.then(|| {
            let depth = if self.n <= FEW_COLUMNS { depth.min(64) } else { depth };
            let (rows, ahead) =
                ((256 / depth).max(1) * kernel.mr, kernel.prefetch as isize * stride);
            Passes { fetches_next: true, ..Self::in_place(depth, rows, Some(ahead)) }
        })
    }

    /// While `S` stays in L2, each panel of `V` crosses it as the next is fetched.
    fn panel_by_panel(&self, stride: usize) -> Option<Passes> {
        let Self { problem: Problem { kernel, .. }, caches, m, n, words, pitch } = *self;
        // Steps on pages of their own would overrun the TLB.
        let depth = DEEPEST_BLOCK.min(caches.l2 / 8 / pitch) / if stride >= PAGE { 2 } else { 1 };
        let s_bytes = n.saturating_mul(words.min(depth) * kernel.scalar.word_bytes);
        // Short folds down a few tiles would spend their time between calls.
        let is_shallow = words <= 128 && m <= 8 * kernel.mr;
        let fetches_next = m > kernel.mr || words > depth;
        (s_bytes <= caches.l2 / 4 || is_shallow).then(|| Passes {
            depth,
            rows: kernel.mr,
            fetches_next,
            ..self.blocks()
        })
    }

    /// Half of L2 holds a packed block. With few rows it is deeper, so `S` streams in longer runs.
    fn blocks(&self) -> Passes {
        let Self { problem: Problem { kernel, v, .. }, caches, m, pitch, .. } = *self;
        let fitting = caches.l2 / 2 / m.div_ceil(kernel.mr).saturating_mul(pitch);
        let depth = DEEPEST_BLOCK.min(caches.l2 / 4 / pitch).max(fitting.min(4 * DEEPEST_BLOCK));
        let words = kernel.vector.words(self.problem.pass_steps(depth));
        Passes {
            depth,
            rows: caches.l2 / 2 / (words * pitch) * kernel.mr,
            packs: !matches!(v, Source::Packed(..)),
            ahead: Some((2 * kernel.prefetch * pitch) as isize),
            fetches_next: false,
        }
    }
}
