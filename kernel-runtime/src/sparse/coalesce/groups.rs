//! Numbers distinct indices from 1, in the order of their first use, by a hash table with open addressing.

use std::hint::select_unpredictable;
use std::mem::MaybeUninit;
use std::slice;

use super::block::Block;
use super::hash::Hash;
use crate::scratch::{Scratch, total_bytes, written};

/// A collision costs a mispredicted branch, so most slots are left empty.
const SLOTS_EACH: usize = 8;

const _: () = assert!(Block::LEN <= 1 << u8::BITS, "a place in a block must fit a byte");

/// An index of a block whose group was there before it: its group's number, above a byte for its place.
#[derive(Clone, Copy)]
pub struct Repeat(u32);

impl Repeat {
    /// Its place in the block.
    #[inline(always)]
    pub fn at(self) -> usize {
        usize::from(self.0 as u8)
    }

    /// Its group, counted from 0.
    #[inline(always)]
    pub fn group(self) -> usize {
        (self.0 >> u8::BITS) as usize - 1
    }
}

/// What became of the indices of a block. Each list is in order, and has places in the block.
pub struct Grouped<'g> {
    /// The groups that there were before.
    pub earlier: usize,
    /// Those that each began the next group.
    pub firsts: &'g [u8],
    pub repeats: &'g [Repeat],
    /// Those for whose groups there was no room.
    pub left: &'g [u8],
}

pub struct Groups<'m> {
    /// The number of a group, or 0.
    slots: &'m mut [u16],
    /// `None` if each row of the table has a slot to itself.
    hash: Option<Hash>,
    /// The index of each group, with a 0 before them for an empty slot to name, and room for one more after the most that there may be.
    indices: &'m mut [MaybeUninit<u64>],
    count: usize,
    firsts: [MaybeUninit<u8>; Block::LEN],
    repeats: [MaybeUninit<Repeat>; Block::LEN],
    left: [MaybeUninit<u8>; Block::LEN],
}

impl<'m> Groups<'m> {
    pub const MOST: usize = u16::MAX as usize;
    pub const BYTES_EACH: usize = SLOTS_EACH * size_of::<u16>() + size_of::<u64>();

    #[inline]
    fn regions(capacity: usize, rows: usize) -> [usize; 2] {
        [rows.min(SLOTS_EACH * capacity) * size_of::<u16>(), (capacity + 2) * size_of::<u64>()]
    }

    #[inline]
    pub fn bytes(capacity: usize, rows: usize) -> usize {
        total_bytes(Self::regions(capacity, rows))
    }

    /// For up to `capacity` of the indices below `rows`.
    ///
    /// # Safety
    ///
    /// Nothing else uses the room, and the capacity is at most [`MOST`](Self::MOST).
    #[inline(always)]
    pub unsafe fn new(room: Scratch<'m>, capacity: usize, rows: usize) -> Self {
        let regions = Self::regions(capacity, rows);
        let ([slots, indices], len) = (room.regions(regions), regions[0] / size_of::<u16>());
        // SAFETY: the regions are apart, and the slots are written before they are lent.
        let (slots, indices) = unsafe {
            let first = slots.start(regions[0]).cast::<u16>();
            first.write_bytes(0, len);
            (slice::from_raw_parts_mut(first, len), indices.slice(capacity + 2))
        };
        indices[0].write(0);
        Self {
            slots,
            hash: (len < rows).then(|| Hash::random(len, 0)),
            indices,
            count: 0,
            firsts: [MaybeUninit::uninit(); _],
            repeats: [MaybeUninit::uninit(); _],
            left: [MaybeUninit::uninit(); _],
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.slots.fill(0);
        self.count = 0;
    }

    /// The index of each group.
    #[inline]
    pub fn indices(&self) -> &[u64] {
        // SAFETY: each was written when its group began.
        unsafe { written(&self.indices[1..=self.count]) }
    }

    /// Finds or begins the group of each index of a block.
    ///
    /// # Safety
    ///
    /// Each is below the number of rows.
    #[inline]
    pub unsafe fn add(&mut self, block: &Block) -> Grouped<'_> {
        let (earlier, capacity) = (self.count, self.indices.len() - 2);
        // With a slot for each row, there cannot be more groups than slots.
        let may_fill = (earlier + block.len).min(self.slots.len()) > capacity;
        let room = &mut [MaybeUninit::uninit(); _];
        let hashes = self.hash.map(|hash| hash.of_each(block, room));
        // SAFETY: each is called as it requires.
        let left = unsafe {
            match (hashes, may_fill) {
                (None, false) => self.add_each::<false, false>(block, block.indices()),
                (Some(hashes), false) => self.add_each::<true, false>(block, hashes),
                (hashes, true) => {
                    self.add_each::<true, true>(block, hashes.unwrap_or(block.indices()))
                }
            }
        };
        let firsts = self.count - earlier;
        // SAFETY: each list has been written so far.
        unsafe {
            Grouped {
                earlier,
                firsts: written(&self.firsts[..firsts]),
                repeats: written(&self.repeats[..block.len - firsts - left]),
                left: written(&self.left[..left]),
            }
        }
    }

    /// Returns how many are left. Whether an index is new cannot be predicted, so each is written both as a first and
    /// as a repeat, and only the counts depend on it.
    ///
    /// # Safety
    ///
    /// `homes` has the first slot to try for each index. No other index has that slot, unless they `MAY_COLLIDE`.
    /// There is room for every new group, unless it `MAY_FILL`.
    #[inline(always)]
    unsafe fn add_each<const MAY_COLLIDE: bool, const MAY_FILL: bool>(
        &mut self,
        block: &Block,
        homes: &[u64],
    ) -> usize {
        let (slots, indices, begun) = (&mut *self.slots, &mut *self.indices, self.count + 1);
        let (mut firsts, mut left) = (0, 0);
        for (at, (&index, &home)) in block.indices().iter().zip(homes).enumerate() {
            // SAFETY: a slot holds 0 or a group, and those indices have been written. There is room for the next
            // group's, and neither list is longer than `at`.
            unsafe {
                let mut slot = home as usize;
                let mut found = usize::from(*slots.get_unchecked(slot));
                // The lesser of these is zero for a match or for an empty slot, so one branch serves for both.
                while MAY_COLLIDE
                    && (indices.get_unchecked(found).assume_init() ^ index).min(found as u64) != 0
                {
                    slot = if slot + 1 == slots.len() { 0 } else { slot + 1 };
                    found = usize::from(*slots.get_unchecked(slot));
                }
                let (next, is_new) = (begun + firsts, found == 0);
                if MAY_FILL && next + usize::from(is_new) == indices.len() {
                    self.left[left].write(at as u8);
                    left += 1;
                    continue;
                }
                *slots.get_unchecked_mut(slot) = select_unpredictable(is_new, next, found) as u16;
                indices.get_unchecked_mut(next).write(index);
                self.firsts.get_unchecked_mut(firsts).write(at as u8);
                self.repeats
                    .get_unchecked_mut(at - firsts - left)
                    .write(Repeat((found << u8::BITS | at) as u32));
                firsts += usize::from(is_new);
            }
        }
        self.count += firsts;
        left
    }
}
