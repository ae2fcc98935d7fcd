//! The sizes of the loops around a tile, and the scratch that they need.

use super::Problem;
use super::strategy::{self, Strategy, Traversal};
use crate::cpu::CACHE_LINE;
use crate::gemm::pack::{OperandData, Packing, STAGING_BYTES};
use crate::grid::even_block;
use crate::pool::PAGE;
use crate::tuning::{InPlaceLimits, Tuning};

/// How a problem is cut up. Sizes along m and n are multiples of the tile's, and `kc` of a word's.
#[derive(Clone, Copy, Debug)]
pub struct Blocking {
    pub strategy: Strategy,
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
    /// How far ahead to prefetch `V`, in bytes. `None` for no prefetch, and then `S` is not in panels.
    pub ahead: Option<isize>,
    /// Whether the next block of `V` is fetched while this one is used.
    pub fetches_next: bool,
    pub s_stays_in_l2: bool,
}

impl Blocking {
    pub fn new(problem: &Problem, tuning: &Tuning) -> Self {
        let Problem { kernel, output, size: [m, n, _], .. } = *problem;
        let (mr, nr, sizes) = (kernel.mr, kernel.nr, &tuning.blocks);
        let (Traversal { strategy, depth, rows, ahead, fetches_next, .. }, s) =
            strategy::choose(problem, packing_of_s(problem, &tuning.in_place), tuning);

        let kc = problem.pass_steps(depth);
        let is_staged = output.has_second_pass(kernel) && n > nr;
        let mc = even_block(m, if is_staged { rows.min(sizes.staged_rows) } else { rows }, mr);
        let column_bytes = kernel.scalar.words(kc) * kernel.scalar.word_bytes;
        let (mut region, mut columns) = (usize::MAX, usize::MAX);
        if mc == mr && m > mr {
            columns = sizes.resident_bytes / column_bytes;
        } else if s.is_some() && m > mc {
            columns = sizes.packed_s_bytes / column_bytes;
        }
        let [total, running] = partial_sums(problem, kc);
        if total || running {
            let grids = usize::from(total) + usize::from(running);
            let room = sizes.scratch_bytes / output.acc_bytes / grids;
            region = match total {
                // Short passes read `V` along its lines, so a region has as many rows as can be.
                false => even_block(m, room / n.min(columns).clamp(1, room / mc), mc),
                true if s.is_some() || fetches_next => (sizes.staged_rows / mc).max(1) * mc,
                true => mc,
            };
            columns = columns.min(room / partial_rows(region, m));
        }
        let nc = even_block(n, columns, nr);
        let is_shallow = kernel.vector.words(kc) <= sizes.shallow[0];
        let strip = match (needs_strip(problem) || output.has_second_pass(kernel), s) {
            (false, None) if (mc == mr || ahead.is_none()) && output.triangle.is_none() => nc,
            // Finishing is then a good part of the work, and quickest from L1.
            (true, None) if is_shallow && output.triangle.is_none() => {
                (sizes.finished_bytes / (mc * kernel.acc_bytes * nr)).max(2) * nr
            }
            (is_passed_over, _) => sizes.strip_columns[usize::from(is_passed_over)],
        };
        let v = match (strategy, problem.v) {
            (_, OperandData::Packed(..)) => None,
            (Strategy::PanelByPanel | Strategy::PackedBlocks, _) => Some(Packing::vectors(kernel)),
            (Strategy::Shallow, OperandData::Matrix(v))
                if !v.is_contiguous(0, kernel.vector.word_bytes) =>
            {
                Some(Packing::Panels { width: mc, pitch: mc.next_multiple_of(16) | 16 })
            }
            _ => None,
        };
        Self {
            strategy,
            mc,
            kc,
            nc,
            region,
            strip: strip.min(n).next_multiple_of(nr),
            v,
            s,
            ahead,
            fetches_next,
            s_stays_in_l2: nc.saturating_mul(column_bytes) <= sizes.resident_bytes,
        }
    }

    /// The shapes of the total, of the running sums and of a strip. What is not needed is empty.
    pub fn sum_shapes(&self, problem: &Problem) -> [[usize; 2]; 3] {
        let [m, n, _] = problem.size;
        let when = |is_needed, shape| if is_needed { shape } else { [0; 2] };
        let region = [partial_rows(self.region, m), self.nc.min(n)];
        let [total, running] =
            partial_sums(problem, self.kc).map(|is_needed| when(is_needed, region));
        [total, running, when(needs_strip(problem), [self.mc, self.strip])]
    }

    /// The scratch for packed `V` and `S`, the total and the running sums, a strip and its
    /// transpose, staging, and a tile on the edge of a triangle.
    pub fn regions(&self, problem: &Problem) -> [usize; 8] {
        let kernel = problem.kernel;
        let packed = |packing: Option<Packing>, format, lines| {
            packing.map_or(0, |packing| packing.bytes(format, [lines, self.kc]))
        };
        let columns = if self.keeps_s(problem.size[0]) { self.nc } else { self.strip };
        let (v, s) =
            (packed(self.v, &kernel.vector, self.mc), packed(self.s, &kernel.scalar, columns));
        let [total, running, strip] =
            self.sum_shapes(problem).map(|[rows, columns]| rows * columns * kernel.acc_bytes);
        let is_computed =
            [problem.v, problem.s].iter().any(|it| matches!(it, OperandData::Computed(_)));
        let tile = problem.output.triangle.map_or(0, |_| kernel.mr * kernel.nr * kernel.acc_bytes);
        [v, s, total, running, strip, strip, if is_computed { STAGING_BYTES } else { 0 }, tile]
    }

    /// Whether a packed strip of `S` is used again, by another block of `V`.
    pub fn keeps_s(&self, m: usize) -> bool {
        self.region.min(m) > self.mc
    }
}

/// `None` to read `S` where it lies.
fn packing_of_s(problem: &Problem, limits: &InPlaceLimits) -> Option<Packing> {
    let (kernel, [m, n, k]) = (problem.kernel, problem.size);
    let format = &kernel.scalar;
    let grid = match problem.s {
        OperandData::Matrix(grid) => grid,
        OperandData::Packed(..) => return None,
        OperandData::Computed(_) => return Some(Packing::scalars(kernel)),
    };
    let is_reread = m >= limits.rereading_tiles * kernel.mr;
    let collides = grid.strides[0].unsigned_abs().is_multiple_of(PAGE)
        && (kernel.nr >= limits.l1_ways
            || (n * k).saturating_mul(format.source_bytes) >= limits.colliding_bytes);
    if format.is_words_along_k(grid) && k.is_multiple_of(format.group) && !(is_reread && collides) {
        None
    } else if grid.is_contiguous(1, format.source_bytes)
        || (is_reread && (kernel.nr + 1..=limits.some_columns / 2).contains(&n))
    {
        Some(Packing::Lines)
    } else {
        let is_compact = grid.strides[1].unsigned_abs().saturating_mul(k) <= limits.compact_s_bytes;
        // Steps that are a multiple of this apart compete for a few of L1's sets.
        let is_spread = !grid.strides[1].unsigned_abs().is_multiple_of(4 * CACHE_LINE);
        let strided_words = if is_spread { limits.strided_words } else { limits.shallow_words };
        let stays = format.is_plain() && (is_compact || m <= kernel.mr || k <= strided_words);
        (!stays).then(|| Packing::scalars(kernel))
    }
}

/// Whether passes of `kc` steps need scratch for the total, and for the running sums.
fn partial_sums(problem: &Problem, kc: usize) -> [bool; 2] {
    let (output, k, block) = (&problem.output, problem.size[2], problem.block_steps());
    [
        (output.resumes || k > kc.min(block)) && output.partial_sums().is_none(),
        problem.blocks.is_some() && kc < block,
    ]
}

/// Whether some sums leave the kernel through scratch, for Rust code to add or to finish.
fn needs_strip(problem: &Problem) -> bool {
    let kernel = problem.kernel;
    problem.output.direct(kernel).is_none() || (problem.blocks.is_some() && !kernel.scales)
}

/// The rows of scratch for a region's partial sums. Columns start on a vector, and are an odd
/// number of those apart, so that neighbours fall in different sets of the cache.
fn partial_rows(region: usize, m: usize) -> usize {
    let rows = region.min(m).next_multiple_of(16);
    // Lines of `V` this long are whole pages apart. A store just ahead of them in its own page would
    // hold up their loads, which the CPU tells from it by the low address bits alone.
    if rows.is_multiple_of(512) { rows + 496 } else { rows | 16 }
}
