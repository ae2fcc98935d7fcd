//! One thread's sum for each group.
//!
//! A sum is known by its address, and moves to the group's own room when a row is added to it. It begins as a row of
//! zeros or, where that can be, as the first row itself. So an index that comes once is not copied.

use std::mem::{MaybeUninit, replace};
use std::ptr;

use super::batches::{Batches, add_row};
use super::block::Block;
use super::groups::Grouped;
use crate::cpu;
use crate::dispatch::widely_vectorized;
use crate::scratch::{Scratch, total_bytes, written};

/// What is known of each group.
pub struct GroupLists<'g> {
    pub indices: &'g [u64],
    /// The position of its first index. Only stochastic rounding needs them, and otherwise there are none.
    pub positions: &'g [usize],
    /// The address of its sum.
    pub sums: &'g [usize],
    /// Whether those are too far apart for the CPU to foresee.
    pub are_scattered: bool,
}

pub struct Sums<'a> {
    batches: &'a Batches<'a>,
    addresses: &'a mut [MaybeUninit<usize>],
    positions: Option<&'a mut [MaybeUninit<usize>]>,
    /// The address of the zeros. The rooms of the groups follow, each so many bytes on.
    zeros: usize,
    pitch: usize,
    /// Whether the rows come from all over a long batch, as in a partition.
    are_scattered: bool,
}

impl<'a> Sums<'a> {
    #[inline]
    pub fn bytes_each(batches: &Batches) -> usize {
        batches.sum_bytes().saturating_add(2 * size_of::<usize>())
    }

    #[inline]
    fn regions(batches: &Batches, capacity: usize) -> [usize; 3] {
        let list = capacity * size_of::<usize>();
        [list, list, batches.sum_bytes().saturating_mul(capacity + 1)]
    }

    #[inline]
    pub fn bytes(batches: &Batches, capacity: usize) -> usize {
        total_bytes(Self::regions(batches, capacity))
    }

    /// # Safety
    ///
    /// Nothing else uses the room.
    #[inline]
    pub unsafe fn new(
        batches: &'a Batches,
        room: Scratch<'a>,
        capacity: usize,
        are_scattered: bool,
    ) -> Self {
        let (regions, pitch) = (Self::regions(batches, capacity), batches.sum_bytes());
        let [addresses, positions, rooms] = room.regions(regions);
        let zeros = rooms.start(regions[2]).expose_provenance();
        // SAFETY: the regions are apart, and the last has room for the zeros.
        unsafe {
            ptr::with_exposed_provenance_mut::<u8>(zeros).write_bytes(0, pitch);
            let positions = batches.request.seed.map(|_| positions.slice(capacity));
            Self {
                batches,
                addresses: addresses.slice(capacity),
                positions,
                zeros,
                pitch,
                are_scattered,
            }
        }
    }

    /// # Safety
    ///
    /// These are the indices of the groups that have begun.
    #[inline]
    pub unsafe fn of<'s>(&'s self, indices: &'s [u64]) -> GroupLists<'s> {
        // SAFETY: each was written when its group began.
        let begun = |list: &'s [MaybeUninit<usize>]| unsafe { written(&list[..indices.len()]) };
        let positions = self.positions.as_deref().map_or(&[][..], begun);
        GroupLists {
            indices,
            positions,
            sums: begun(self.addresses),
            are_scattered: self.are_scattered,
        }
    }

    /// Adds the rows of a block to their groups.
    ///
    /// # Safety
    ///
    /// Each of its bags is a row of the batches. The earlier groups have begun.
    #[inline]
    pub unsafe fn add(&mut self, block: &Block, grouped: &Grouped) {
        let firsts = grouped.firsts.iter().map(|&at| usize::from(at));
        let repeats = grouped.repeats.iter().map(|it| (it.group(), it.at()));
        let (new, batches) = (grouped.earlier..grouped.earlier + firsts.len(), self.batches);
        if let Some(positions) = &mut self.positions {
            let positions = positions[new.clone()].iter_mut().zip(firsts.clone());
            positions.for_each(|(to, at)| _ = to.write(block.positions[at]));
        }
        let addresses = &mut self.addresses[new.clone()];
        let (width, stride) = (batches.request.width, batches.request.stride_bytes());
        if let Some(batch) = batches.plain() {
            let row = move |at: usize| batch + block.bags[at] * stride;
            addresses.iter_mut().zip(firsts).for_each(|(to, at)| _ = to.write(row(at)));
            for (group, at) in repeats.clone().take_while(|_| self.are_scattered) {
                // SAFETY: every group has now begun.
                let sum = unsafe { self.addresses[group].assume_init() };
                [sum, row(at)].map(ptr::without_provenance).into_iter().for_each(cpu::prefetch);
            }
            // SAFETY: every group has now begun. Its sum and its room are each a row.
            unsafe {
                self.each_term(
                    repeats,
                    #[inline(always)]
                    move |to, sum, at| add_row(to, [sum, row(at)], width, |x| x),
                );
            }
        } else {
            addresses.fill(MaybeUninit::new(self.zeros));
            // SAFETY: every group has now begun. Its sum and its room each have a row for each batch.
            unsafe {
                self.each_term(
                    new.zip(firsts).chain(repeats),
                    #[inline(always)]
                    move |to, sum, at| batches.add(to, sum, [block.positions[at], block.bags[at]]),
                );
            }
        }
    }

    /// A term is a group and a place in a block. `add` is given the group's room, its sum so far, and that place,
    /// and leaves the sum in the room.
    ///
    /// # Safety
    ///
    /// The groups have begun.
    #[inline(always)]
    unsafe fn each_term(
        &mut self,
        terms: impl Iterator<Item = (usize, usize)>,
        add: impl Fn(usize, usize, usize),
    ) {
        let (addresses, rooms, pitch) =
            (self.addresses.as_mut_ptr(), self.zeros + self.pitch, self.pitch);
        widely_vectorized(
            #[inline(always)]
            move || {
                for (group, at) in terms {
                    let room = rooms + group * pitch;
                    // SAFETY: a group that has begun has an address.
                    add(
                        room,
                        replace(unsafe { (*addresses.add(group)).assume_init_mut() }, room),
                        at,
                    );
                }
            },
        );
    }
}
