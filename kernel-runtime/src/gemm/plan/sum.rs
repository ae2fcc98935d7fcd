//! The order in which a reorderable float sum is taken.
//!
//! One accumulator loses accuracy as it grows, until it ignores whole terms. So k is cut into
//! blocks, each block is summed from zero, and the blocks are added in order. Their length depends
//! on the shape alone, and not on how the product is cut up for the caches.

use crate::Number;
use crate::gemm::table::kernel::Scaling;
use crate::grid::even_block;

/// A sum of up to this many steps has no blocks.
pub const LONGEST_UNBLOCKED: usize = 768;
const LONGEST_BLOCK: usize = 512;

/// Which kind of routine takes a product's sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Summation {
    /// Tiles, which take the steps of k in order.
    Tiles,
    /// Dot products, whose lanes each take some of the steps, with the longer side of C as `V` if it lies along k.
    Dots,
    /// Whichever the planner finds cheaper. It may also give parts of k to different threads.
    Cheapest,
}

/// The blocks of one product's sums.
pub struct SumBlocks {
    /// The steps in each block of a tile but the last: a multiple of every word's.
    pub steps: usize,
    /// The most words that one lane of a dot product takes in a block.
    lane_words: usize,
    /// Has a kernel that scales add its tile to what it would have overwritten.
    pub adding: Scaling,
}

impl SumBlocks {
    /// The error within blocks grows with their length, and the error between them with their
    /// number, so the best length grows with k. These are about the longest that keep the error
    /// within twice that of OpenBLAS, which splits thin products further, and `f64` vectors most.
    pub fn new<Acc: Number>([m, n, k]: [usize; 3]) -> Self {
        const UNIT: usize = 32;
        let root = k.isqrt();
        let [steps, lane_words] = match m.min(n) {
            1 if size_of::<Acc>() == 8 => [96 + 2 * root, 128 + 2 * root],
            // With AVX-512, OpenBLAS takes a small product in sixteen lanes along k.
            2..32 if k <= 2048 && m.saturating_mul(n) <= 1024 => [128, LONGEST_BLOCK],
            2..32 if k <= 32 * LONGEST_BLOCK => [LONGEST_BLOCK / 2, LONGEST_BLOCK],
            _ => [12 * root, LONGEST_BLOCK],
        }
        .map(|longest| longest.min(LONGEST_BLOCK));
        Self {
            steps: even_block(k, steps, UNIT),
            lane_words,
            adding: Scaling::new(Acc::ONE, Acc::ONE),
        }
    }

    /// The words in each block of a dot product over so many, on vectors of so many lanes.
    #[inline]
    pub fn dot_words(&self, words: usize, lanes: usize) -> usize {
        let most = self.lane_words * lanes;
        if words <= most { most } else { even_block(words, most, 4 * lanes) }
    }
}
