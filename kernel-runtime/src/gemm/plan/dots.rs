//! The plan for a product of a few columns, as dot products along k.

use super::Problem;
use crate::gemm::pack::{OperandData, Packing, STAGING_BYTES};
use crate::gemm::table::kernel::DOT_OVERSHOOT;
use crate::tuning::Tuning;

#[derive(Clone, Copy, Debug)]
pub struct Dots {
    /// The rows of `V` that stay in cache while each group of columns passes.
    pub rows: usize,
    /// Whether `S` must first be made into contiguous words.
    pub packs_s: bool,
    /// If all of that would not fit in scratch: the steps of it that are packed at a time, for each block of rows.
    pub piece: Option<usize>,
    /// Whether each tile fetches the next, which only slows a `V` that is in cache.
    pub prefetches: bool,
}

impl Dots {
    pub fn new(problem: &Problem, Tuning { dots: limits, blocks, .. }: &Tuning) -> Self {
        // A multiple of every routine's height.
        const UNIT: usize = 24;
        let (kernel, [m, n, k]) = (problem.kernel, problem.size);
        let row_bytes = (k * kernel.vector.source_bytes).max(1);
        let kept = if n > kernel.dots.len() { limits.kept_bytes / row_bytes } else { limits.rows };
        let (format, packs_s) = (&kernel.scalar, packs_s(problem));
        let is_long = packs_s && Packing::Lines.bytes(format, [n, k]) > blocks.scratch_bytes;
        let words = limits.kept_bytes / (n * format.word_bytes);
        let words = problem.blocks.map_or(words, |it| it.dot_words(format.words(k), kernel.lanes));
        Self {
            rows: (kept.min(limits.rows) / UNIT).max(1) * UNIT,
            packs_s,
            piece: is_long.then_some(words.max(1) * format.group),
            prefetches: m.saturating_mul(row_bytes) > limits.cached_bytes,
        }
    }

    /// Room for packed `S`, the sums, those of a later block or their transpose, staging, and a last word of
    /// each row that k does not fill.
    pub fn regions(&self, problem: &Problem) -> [usize; 5] {
        let (kernel, [_, n, k]) = (problem.kernel, problem.size);
        let sums = self.rows * kernel.dots.len() * problem.output.acc_bytes + DOT_OVERSHOOT;
        let (s, staging) = match self.packs_s {
            true => {
                (Packing::Lines.bytes(&kernel.scalar, [n, self.piece.unwrap_or(k)]), STAGING_BYTES)
            }
            false => (0, 0),
        };
        [s, sums, sums, staging, self.rows * kernel.vector.word_bytes]
    }
}

pub fn packs_s(&Problem { kernel, s, size: [_, _, k], .. }: &Problem) -> bool {
    !matches!(s, OperandData::Matrix(s) if kernel.dots_read(&kernel.scalar, s, k))
}
