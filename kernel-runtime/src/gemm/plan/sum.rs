//! The order in which a reorderable float sum is taken.
//!
//! One accumulator loses accuracy as it grows, until it ignores whole terms. So k is cut into
//! blocks, each block is summed from zero, and the blocks are added in order. Their length depends
//! on the shape alone, and not on how the product is cut up for the caches.

use crate::Number;
use crate::gemm::grid::even_block;
use crate::gemm::table::kernel::Scaling;

/// A sum of up to this many steps has no blocks.
pub const LONGEST_BLOCK: usize = 512;
/// Each block of a dot product ends in a sum across lanes, which fewer steps would not repay.
const SHORTEST_LANE: usize = 192;

/// Which kind of routine takes a product's sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Summation {
    /// Tiles, which take the steps of k in order.
    Tiles,
    /// Dot products, whose lanes each take some of the steps, with the longer side of C as `V`.
    Dots,
    /// Whichever the planner finds cheaper. It may also give parts of k to different threads.
    Cheapest,
}

/// The blocks of one product's sums.
pub struct SumBlocks {
    /// The steps in each block of a tile but the last: a multiple of every word's.
    pub steps: usize,
    /// Has a kernel that scales add its tile to what it would have overwritten.
    pub adding: Scaling,
}

impl SumBlocks {
    #[inline]
    pub fn new<Acc: Number>(size: [usize; 3]) -> Self {
        Self {
            steps: block_steps(size, size_of::<Acc>()),
            adding: Scaling::new(Acc::ONE, Acc::ONE),
        }
    }

    /// The words in each block of a dot product over so many, on vectors of so many lanes.
    #[inline]
    pub fn dot_words(&self, words: usize, lanes: usize) -> usize {
        let most = self.steps.max(SHORTEST_LANE) * lanes;
        if words <= most { most } else { even_block(words, most, 4 * lanes) }
    }
}

/// The error within blocks grows with their length, and the error between them with their number,
/// so the best length grows with k. The factors are the largest that keep the error within twice
/// that of OpenBLAS, which splits the sums of thin products further, and of `f64` vectors most.
#[inline]
fn block_steps([m, n, k]: [usize; 3], acc_bytes: usize) -> usize {
    const UNIT: usize = 32;
    let longest = match m.min(n) {
        _ if k < 2 * LONGEST_BLOCK => LONGEST_BLOCK,
        1 if acc_bytes == 8 => 96 + 2 * k.isqrt(),
        2..16 => 8 * k.isqrt(),
        _ => 12 * k.isqrt(),
    };
    even_block(k, longest.min(LONGEST_BLOCK), UNIT)
}
