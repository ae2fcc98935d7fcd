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
    /// Whether each tile fetches the next, which only slows a `V` that is in cache.
    pub prefetches: bool,
}

impl Dots {
    pub fn new(problem: &Problem, Tuning { dots: limits, .. }: &Tuning) -> Self {
        // A multiple of every routine's height.
        const UNIT: usize = 24;
        let (kernel, [m, n, k]) = (problem.kernel, problem.size);
        let row_bytes = (k * kernel.vector.source_bytes).max(1);
        let kept = if n > kernel.dots.len() { limits.kept_bytes / row_bytes } else { limits.rows };
        Self {
            rows: (kept.min(limits.rows) / UNIT).max(1) * UNIT,
            packs_s: packs_s(problem),
            prefetches: m.saturating_mul(row_bytes) > limits.cached_bytes,
        }
    }

    /// Room for packed `S`, the sums, those of a later block or their transpose, and staging.
    pub fn regions(&self, problem: &Problem) -> [usize; 4] {
        let (kernel, [_, n, k]) = (problem.kernel, problem.size);
        let sums = self.rows * kernel.dots.len() * problem.output.acc_bytes + DOT_OVERSHOOT;
        match self.packs_s {
            true => [Packing::Lines.bytes(&kernel.scalar, [n, k]), sums, sums, STAGING_BYTES],
            false => [0, sums, sums, 0],
        }
    }
}

pub fn packs_s(&Problem { kernel, s, size: [_, _, k], .. }: &Problem) -> bool {
    !matches!(s, OperandData::Matrix(s) if kernel.scalar.is_words_along_k(s, k))
}
