//! A hash of an index. No result depends on it, so it has random keys, which no input is made to defeat.

use std::hash::{BuildHasher, RandomState};
use std::mem::MaybeUninit;

use super::block::Block;
use crate::dispatch::vectorized;
use crate::scratch::written;

#[derive(Clone, Copy)]
pub struct Hash {
    flipped: u64,
    factors: u64,
    /// The last bits of an index, which do not count.
    shift: u32,
    limit: u32,
}

impl Hash {
    /// A hash function whose values are below `limit`.
    #[inline]
    pub fn random(limit: usize, shift: u32) -> Self {
        let (state, limit) = (RandomState::new(), limit.try_into().unwrap_or(u32::MAX));
        Self { flipped: state.hash_one(0), factors: state.hash_one(1) | 1 << 32 | 1, shift, limit }
    }

    /// Each hash is below this.
    #[inline]
    pub fn limit(self) -> usize {
        self.limit as usize
    }

    /// The hash of each index of a block.
    #[inline]
    pub fn of_each<'r>(
        self,
        block: &Block,
        room: &'r mut [MaybeUninit<u64>; Block::LEN],
    ) -> &'r [u64] {
        vectorized(
            #[inline(always)]
            || {
                room.iter_mut().zip(block.indices()).for_each(
                    #[inline(always)]
                    move |(to, &it)| _ = to.write(self.of(it)),
                )
            },
        );
        // SAFETY: one has been written for each.
        unsafe { written(&room[..block.len]) }
    }

    #[inline(always)]
    fn of(self, index: u64) -> u64 {
        // Vectors multiply the lower halves of two words.
        let times = |x: u64, y: u64| u64::from(x as u32) * u64::from(y as u32);
        let index = index >> self.shift ^ self.flipped;
        let mixed = times(index, self.factors).wrapping_add(times(index >> 32, self.factors >> 32));
        let mixed = times(mixed ^ mixed >> 32, 0x9e37_79b9);
        times(mixed, self.limit.into()) >> 32
    }
}
