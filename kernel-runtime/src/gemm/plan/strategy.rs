//! The rules for how `V` is brought to the kernel. The first that applies is taken.

use super::Problem;
use crate::cpu::CACHE_LINE;
use crate::gemm::pack::{OperandData, Packing};
use crate::gemm::table::kernel::Kernel;
use crate::grid::Grid;
use crate::pool::PAGE;
use crate::tuning::{BlockSizes, InPlaceLimits, Tuning};

/// How tiles go through `V`. The first nine read it where it lies, if they can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Everything is near enough to be read with no prefetch.
    InCache,
    /// k is so short that all depends on writing C, which goes along its lines with no prefetch.
    Shallow,
    /// One tile is as tall as `V`, which is therefore as good as packed.
    OneTileTall,
    /// `V` is in L3, from which the hardware prefetches it as tiles go down deep passes.
    InLastLevel,
    /// A few tiles of columns share each tile's rows of `V` from L1, as those go along its long lines.
    BandByBand,
    /// k goes in passes so short that some columns find all the rows of `V` in L1.
    ShortPasses,
    /// A few columns read the long lines of `V` once, a few at a time from end to end.
    AlongLines,
    /// One tile of columns reads the short lines of `V` once, each tile going down k.
    DownColumns,
    /// A few tiles of columns reread a block of `V`, while its next block is prefetched.
    PrefetchedBlocks,
    /// One tile of columns reads the panels of a `Packed` operand once, in order.
    StreamedPanels,
    /// `S` stays in L2, and each panel of `V` crosses it as the next is fetched.
    PanelByPanel,
    /// A packed block of `V` stays in L2 while `S` passes.
    PackedBlocks,
}

/// A strategy, with the limits that it sets on a `Blocking`.
#[derive(Clone, Copy)]
pub struct Traversal {
    pub strategy: Strategy,
    /// The most words of k, and rows, in a block.
    pub depth: usize,
    pub rows: usize,
    /// As in `Blocking`.
    pub ahead: Option<isize>,
    pub fetches_next: bool,
    /// Whether so little of `S` is read at a time that it needs no packing, whatever its strides.
    keeps_s_in_place: bool,
}

impl Traversal {
    fn new(strategy: Strategy, [depth, rows]: [usize; 2], ahead: Option<isize>) -> Self {
        let fetches_next = strategy == Strategy::PrefetchedBlocks;
        Self {
            strategy,
            depth,
            rows,
            ahead,
            fetches_next,
            keeps_s_in_place: strategy == Strategy::ShortPasses,
        }
    }
}

/// The traversal, and how `S` is packed for it. `s` is how it would be for most.
pub fn choose(
    problem: &Problem,
    s: Option<Packing>,
    tuning: &Tuning,
) -> (Traversal, Option<Packing>) {
    let (kernel, [m, n, k]) = (problem.kernel, problem.size);
    let (format, limits, sizes) = (&kernel.vector, &tuning.in_place, &tuning.blocks);
    let (words, pitch) = (format.words(k), kernel.padded_mr * format.word_bytes);
    let rules = Rules { problem, limits, sizes, m, n, words, pitch };
    let is_s_in_place = s.is_none() && !matches!(problem.s, OperandData::Packed(..));
    let traversal = match problem.v {
        OperandData::Matrix(v) if format.is_plain() && v.is_contiguous(0, format.word_bytes) => {
            is_s_in_place
                .then(|| rules.in_cache(v))
                .flatten()
                .or_else(|| {
                    rules.one_tile_tall(v).filter(|_| is_s_in_place && words > limits.shallow_words)
                })
                .or_else(|| rules.in_last_level(v, s))
                .or_else(|| rules.band_by_band(v))
                .or_else(|| rules.along_lines(v).filter(|_| n > kernel.nr))
                .or_else(|| rules.shallow(s))
                .or_else(|| rules.short_passes(v))
                .or_else(|| rules.along_lines(v))
                .or_else(|| rules.down_columns(v))
                .or_else(|| rules.prefetched_blocks(v, s))
                .or_else(|| rules.panel_by_panel(v.strides[1].unsigned_abs()))
        }
        OperandData::Packed(..) if n <= kernel.nr => {
            let depth = sizes.panel_bytes / (n * kernel.scalar.word_bytes);
            let block = [depth, rules.packed_blocks().rows];
            Some(Traversal::new(Strategy::StreamedPanels, block, Some(PAGE as isize)))
        }
        // A panel at a time would write C across its lines.
        OperandData::Packed(..) => {
            rules.panel_by_panel(pitch).filter(|_| words > limits.shallow_words)
        }
        _ => rules.shallow(s),
    }
    .unwrap_or_else(|| rules.packed_blocks());
    (traversal, s.filter(|_| !(traversal.keeps_s_in_place && rules.is_s_plain())))
}

/// Whether tiles that each went down all of k would lose what they share of `V` from L1: its cache lines, if those
/// straddle their rows, or all of it if there are several tiles of columns.
#[inline]
pub fn outruns_l1(
    kernel: &Kernel,
    stride: usize,
    [m, n, words]: [usize; 3],
    limits: &InPlaceLimits,
) -> bool {
    let shares_lines = m > kernel.band_height(n) && !stride.is_multiple_of(CACHE_LINE);
    let could_go_along = stride > limits.short_line_bytes && n <= limits.along_columns;
    let deepest =
        if could_go_along { limits.deepest_pass_of_long_lines } else { limits.deepest_pass };
    // One or two columns have tiles so tall that they share few lines.
    let room = if n <= 2 { limits.reread_bytes } else { limits.often_reread_bytes };
    (shares_lines || n > kernel.widest_band())
        && words > deepest
        && stride.saturating_mul(words) > room
}

/// Whether the steps of `V` compete for a few of L1's sets.
fn collides_in_l1(v: Grid) -> bool {
    (v.strides[1].unsigned_abs() + CACHE_LINE) % (PAGE / 2) < 2 * CACHE_LINE
}

struct Rules<'p> {
    problem: &'p Problem<'p>,
    limits: &'p InPlaceLimits,
    sizes: &'p BlockSizes,
    m: usize,
    n: usize,
    words: usize,
    /// The bytes of one step of a packed panel.
    pitch: usize,
}

impl Rules<'_> {
    /// Whether a kernel could read `S` where it lies.
    fn is_s_plain(&self) -> bool {
        self.problem.kernel.scalar.is_plain() && matches!(self.problem.s, OperandData::Matrix(_))
    }

    /// Whether each vector is one whole cache line, so that none is fetched in vain.
    fn is_by_lines(&self, v: Grid) -> bool {
        let kernel = self.problem.kernel;
        kernel.lanes * kernel.vector.word_bytes >= CACHE_LINE
            && (v.first.addr() | v.strides[1] as usize).is_multiple_of(CACHE_LINE)
    }

    /// Whether many tiles of columns would each fetch parts of cache lines, which evict one another.
    fn refetches_lines(&self, v: Grid) -> bool {
        collides_in_l1(v)
            && !self.pitch.is_multiple_of(CACHE_LINE)
            && self.n > 3 * self.problem.kernel.nr
    }

    fn in_cache(&self, v: Grid) -> Option<Traversal> {
        let Self { problem: Problem { kernel, .. }, limits, m, n, words, .. } = *self;
        let stride = v.strides[1].unsigned_abs();
        if outruns_l1(kernel, stride, [m, n, words], limits) {
            return None;
        }
        let room = match n {
            1 if stride <= limits.short_line_bytes => limits.matrix_vector_bytes,
            n if n <= kernel.nr => limits.read_once_bytes,
            n if n <= limits.few_columns || self.is_by_lines(v) => limits.reread_bytes,
            // Each strip passes over all of `V`.
            _ if self.problem.output.has_second_pass(kernel) => {
                limits.often_reread_bytes.min(limits.pass_bytes)
            }
            _ => limits.often_reread_bytes,
        };
        let others = n.saturating_mul(m.saturating_add(words)).saturating_mul(kernel.acc_bytes);
        (stride.saturating_mul(words) <= room && others <= limits.others_bytes)
            .then(|| Traversal::new(Strategy::InCache, [words, m], None))
    }

    fn shallow(&self, s: Option<Packing>) -> Option<Traversal> {
        let Self { problem: problem @ Problem { kernel, .. }, limits, words, .. } = *self;
        let is_in_panels =
            |operand| matches!(operand, OperandData::Packed(..) | OperandData::Computed(_));
        let applies = words <= limits.shallow_words
            && !matches!(s, Some(Packing::Panels { .. }))
            && !is_in_panels(problem.v)
            && !is_in_panels(problem.s)
            && kernel.vector.is_plain();
        let rows = limits.shallow_bytes / (words.max(1) * kernel.vector.word_bytes);
        applies.then(|| Traversal::new(Strategy::Shallow, [words, rows], None))
    }

    fn one_tile_tall(&self, v: Grid) -> Option<Traversal> {
        let kernel = self.problem.kernel;
        let (word_bytes, tallest) = (kernel.vector.word_bytes, kernel.tallest());
        let is_aligned =
            (v.first.addr() | v.strides[1] as usize).is_multiple_of(kernel.lanes * word_bytes);
        (is_aligned && self.m <= tallest && v.strides[1].unsigned_abs() <= tallest * word_bytes)
            .then(|| {
                let ahead = self.packed_blocks().ahead.filter(|_| self.m == kernel.mr);
                let depth = self.sizes.panel_bytes / (tallest * word_bytes);
                Traversal::new(Strategy::OneTileTall, [depth, self.m], ahead)
            })
    }

    /// What both of the next two strategies need.
    fn is_deep_and_plain(&self, v: Grid) -> bool {
        self.words > self.limits.shallow_words && self.is_s_plain() && !self.refetches_lines(v)
    }

    fn in_last_level(&self, v: Grid, s: Option<Packing>) -> Option<Traversal> {
        let Self { limits, sizes, m, n, words, .. } = *self;
        let applies = (4..=limits.last_level_columns).contains(&n)
            && v.strides[1].unsigned_abs().saturating_mul(words) <= limits.last_level_bytes
            && self.is_deep_and_plain(v);
        // Tiles that do not prefetch cannot read panels.
        let keeps_s_in_place = matches!(s, Some(Packing::Panels { .. }));
        let has_near_steps = matches!(self.problem.s, OperandData::Matrix(s) if s.strides[1].unsigned_abs() <= limits.short_line_bytes);
        let traversal = Traversal::new(Strategy::InLastLevel, [sizes.depth, m], None);
        (applies && (has_near_steps || !keeps_s_in_place))
            .then_some(Traversal { keeps_s_in_place, ..traversal })
    }

    fn band_by_band(&self, v: Grid) -> Option<Traversal> {
        let Self { problem: Problem { kernel, .. }, limits, m, n, pitch, .. } = *self;
        let collides = collides_in_l1(v);
        // Whole cache lines are as quick to prefetch a block ahead, which suits more columns.
        let most_columns = limits.banded_columns[usize::from(collides || self.is_by_lines(v))];
        let applies = (kernel.nr + 1..=most_columns).contains(&n)
            && m * kernel.vector.word_bytes >= limits.short_line_bytes
            && self.is_deep_and_plain(v);
        let block = [limits.band_words[usize::from(collides)], kernel.mr];
        let traversal = Traversal::new(Strategy::BandByBand, block, Some(2 * pitch as isize));
        applies.then_some(Traversal { keeps_s_in_place: !collides, ..traversal })
    }

    fn short_passes(&self, v: Grid) -> Option<Traversal> {
        let Self { problem: Problem { kernel, .. }, limits, m, n, words, .. } = *self;
        let stride = v.strides[1].unsigned_abs();
        let depth = limits.pass_bytes / stride.max(m * kernel.vector.word_bytes);
        (n <= limits.short_pass_columns && stride <= limits.short_line_bytes && depth > 0).then(
            || {
                let block = [depth.next_power_of_two().max(limits.shallowest), m];
                // The hardware follows lines that a tile takes most of.
                let is_near = stride.saturating_mul(words) <= limits.read_once_bytes
                    || stride <= 2 * self.pitch;
                let ahead = 2 * kernel.prefetch as isize * v.strides[1];
                Traversal::new(
                    Strategy::ShortPasses,
                    block,
                    Some(ahead).filter(|_| !(is_near && self.is_s_plain())),
                )
            },
        )
    }

    /// So little arithmetic would not hide the misses of a walk down k.
    fn along_lines(&self, v: Grid) -> Option<Traversal> {
        let Self { problem: Problem { kernel, .. }, limits, m, n, words, pitch, .. } = *self;
        let (stride, word_bytes) = (v.strides[1].unsigned_abs(), kernel.vector.word_bytes);
        let collides = collides_in_l1(v);
        let most_columns = if collides { kernel.nr } else { limits.along_columns.max(kernel.nr) };
        (n <= most_columns && m * word_bytes >= limits.long_line_bytes).then(|| {
            let is_distant = n <= kernel.nr && stride.saturating_mul(words) > limits.distant_bytes;
            let streams = if is_distant { limits.distant_streams } else { limits.streams };
            let streams = if collides { limits.l1_ways } else { streams };
            let row_bytes = (n * kernel.acc_bytes).max(streams * word_bytes);
            let block = [streams, self.sizes.panel_bytes / row_bytes];
            let prefetches = !collides || limits.fetches_colliding || !self.is_s_plain();
            let ahead = prefetches.then_some(2 * pitch as isize);
            let keeps_s_in_place = n > kernel.nr || !prefetches;
            Traversal { keeps_s_in_place, ..Traversal::new(Strategy::AlongLines, block, ahead) }
        })
    }

    fn down_columns(&self, v: Grid) -> Option<Traversal> {
        let kernel = self.problem.kernel;
        (self.n <= kernel.nr).then(|| {
            let Traversal { depth, rows, .. } = self.packed_blocks();
            let ahead = 2 * kernel.prefetch as isize * v.strides[1];
            Traversal::new(Strategy::DownColumns, [depth, rows], Some(ahead))
        })
    }

    fn prefetched_blocks(&self, v: Grid, s: Option<Packing>) -> Option<Traversal> {
        let Self { problem: Problem { kernel, .. }, limits, sizes, n, pitch, .. } = *self;
        let stride = v.strides[1];
        // Steps that are a large power of two apart compete for a few of L2's sets.
        let period = 1usize << stride.trailing_zeros().min(20);
        let most_columns = match period {
            _ if !self.is_by_lines(v) => limits.few_columns,
            ..PAGE => limits.some_columns,
            PAGE => limits.some_columns / 2,
            _ => limits.few_columns,
        };
        let is_along_k = |s: Grid| s.is_contiguous(1, kernel.scalar.source_bytes);
        let applies = n <= most_columns
            && stride != 0
            && pitch >= limits.shortest_pitch[usize::from(period >= PAGE / 2)]
            && (s == Some(Packing::Lines)
                || matches!(self.problem.s, OperandData::Matrix(s) if is_along_k(s)));
        applies.then(|| {
            let step_bytes = if period >= PAGE / 2 { period } else { pitch };
            let deepest =
                if n <= limits.few_columns { limits.few_columns_depth } else { sizes.depth };
            let depth = (sizes.fetched_bytes / step_bytes).min(deepest).max(limits.shallowest);
            let block = [depth, (limits.block_steps / depth).max(1) * kernel.mr];
            Traversal::new(
                Strategy::PrefetchedBlocks,
                block,
                Some(kernel.prefetch as isize * stride),
            )
        })
    }

    fn panel_by_panel(&self, stride: usize) -> Option<Traversal> {
        let Self { problem: Problem { kernel, .. }, sizes, m, n, words, pitch, .. } = *self;
        // Steps on pages of their own would overrun the TLB.
        let depth =
            sizes.depth.min(sizes.fetched_bytes / pitch) / if stride >= PAGE { 2 } else { 1 };
        let s_bytes = n.saturating_mul(words.min(depth) * kernel.scalar.word_bytes);
        let is_shallow = words <= sizes.shallow[0] && m <= sizes.shallow[1] * kernel.mr;
        // Finishing so short a line costs much beside a fold of one pass.
        let finishes_slowly = self.problem.output.has_second_pass(kernel)
            && pitch < 2 * CACHE_LINE
            && words <= sizes.depth
            && n > self.limits.few_columns;
        ((s_bytes <= sizes.panel_bytes || is_shallow) && !finishes_slowly).then(|| Traversal {
            strategy: Strategy::PanelByPanel,
            depth,
            rows: kernel.mr,
            ahead: self.packed_blocks().ahead,
            fetches_next: m > kernel.mr || words > depth,
            keeps_s_in_place: false,
        })
    }

    /// With few rows a block is deeper, so that `S` streams in longer runs.
    fn packed_blocks(&self) -> Traversal {
        let Self { problem: problem @ Problem { kernel, .. }, sizes, m, pitch, .. } = *self;
        let fitting = sizes.resident_bytes / m.div_ceil(kernel.mr).saturating_mul(pitch);
        let usual = sizes.depth.min(sizes.panel_bytes / pitch);
        let depth = usual.max(fitting.min(sizes.depth_of_few_rows));
        let words = kernel.vector.words(problem.pass_steps(depth));
        let block = [depth, sizes.resident_bytes / (words * pitch) * kernel.mr];
        Traversal::new(Strategy::PackedBlocks, block, Some((2 * kernel.prefetch * pitch) as isize))
    }
}
