//! Some of a call's indices, each with its position and its bag.

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::dispatch::vectorized;
use crate::grid::{chunks, set_bits};
use crate::sparse::filter::Filter;
use crate::sparse::request::Request;

/// The bags that are written at once, whatever the length of the bag.
const FILLED: usize = 8;

pub struct Block {
    pub len: usize,
    pub indices: [u64; Self::LEN],
    pub positions: [usize; Self::LEN],
    pub bags: [usize; Self::LEN + FILLED],
}

impl Block {
    pub const LEN: usize = 256;

    #[inline(always)]
    pub fn new() -> Self {
        Self { len: 0, indices: [0; _], positions: [0; _], bags: [0; _] }
    }

    #[inline(always)]
    pub fn indices(&self) -> &[u64] {
        &self.indices[..self.len]
    }

    /// Visits the indices before `end` that the filter keeps, a block at a time.
    #[inline(always)]
    pub fn read_each(
        &mut self,
        request: &Request,
        end: usize,
        filter: Filter,
        mut visit: impl FnMut(&Self),
    ) {
        let mut bag = 0;
        for positions in chunks(&(0..end), Self::LEN) {
            self.read(request, positions, &mut bag, filter);
            visit(self);
        }
    }

    /// `bag` is not after that of the first position, and is left at that of the last.
    #[inline]
    fn read(
        &mut self,
        request: &Request,
        positions: Range<usize>,
        bag: &mut usize,
        filter: Filter,
    ) {
        self.len = positions.len();
        vectorized(
            #[inline(always)]
            || {
                let indices: *mut [u64] = &mut self.indices[..self.len];
                // SAFETY: only numbers are written there.
                let indices = unsafe { &mut *(indices as *mut [MaybeUninit<u64>]) };
                request.indices.copy_to(positions.start, indices);
                (self.positions[..self.len].iter_mut().zip(positions.start..))
                    .for_each(|(to, it)| *to = it);
                match request.offsets {
                    None => self.bags[..self.len].copy_from_slice(&self.positions[..self.len]),
                    Some(offsets) => offsets.each_bag(
                        bag,
                        &positions,
                        #[inline(always)]
                        |bag, part| {
                            let mut at = part.start;
                            while at < part.end {
                                self.bags[at..at + FILLED].fill(bag);
                                at += FILLED;
                            }
                        },
                    ),
                }
                if !filter.keeps_all() {
                    self.retain(filter);
                }
            },
        );
    }

    #[inline(always)]
    fn retain(&mut self, filter: Filter) {
        let mut len = 0;
        for some in chunks(&(0..self.len), Filter::AT_ONCE) {
            for at in set_bits(filter.kept(&self.indices[some.clone()])).map(|at| some.start + at) {
                self.indices[len] = self.indices[at];
                self.positions[len] = self.positions[at];
                self.bags[len] = self.bags[at];
                len += 1;
            }
        }
        self.len = len;
    }
}
