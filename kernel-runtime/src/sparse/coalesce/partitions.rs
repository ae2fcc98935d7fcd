//! Deals a batch's indices into partitions by their hash, with a counting sort, in eight bytes an index.
//!
//! Equal indices share a partition, and keep their order in it.

use std::mem::{MaybeUninit, replace};
use std::slice;

use super::block::Block;
use super::hash::Hash;
use crate::Error;
use crate::pool::{Buffer, room_for};
use crate::scratch::Scratch;
use crate::sparse::filter::Filter;
use crate::sparse::request::Request;

pub struct Partitions {
    /// Room for a `u64` for each index. Padding is left out, and any other has its position, with its bag in the upper
    /// half if every such pair fits.
    entries: Buffer,
    ends: Vec<usize>,
    is_packed: bool,
}

impl Partitions {
    /// Of the indices before `end`. Those that differ only in their last `shift` bits stay together.
    #[inline]
    pub fn new(request: &Request, end: usize, count: usize, shift: u32) -> Result<Self, Error> {
        let hash = Hash::random(count, shift);
        match u32::try_from(end.max(request.batch_rows())) {
            Ok(_) => Self::deal::<true>(request, end, hash),
            Err(_) => Self::deal::<false>(request, end, hash),
        }
    }

    #[inline(never)] // Other calls need not have room for a block on their stack.
    fn deal<const IS_PACKED: bool>(
        request: &Request,
        end: usize,
        hash: Hash,
    ) -> Result<Self, Error> {
        let entries = Buffer::take(end.saturating_mul(size_of::<u64>()))?;
        let mut ends = room_for(hash.limit())?;
        ends.resize(hash.limit(), 0);
        let (block, hashes) = (&mut Block::new(), &mut [MaybeUninit::uninit(); _]);
        let filter = Filter { padding: request.padding, owners: None };
        block.read_each(&Request { offsets: None, ..*request }, end, filter, |block| {
            hash.of_each(block, hashes).iter().for_each(|&partition| ends[partition as usize] += 1);
        });
        // Each count becomes the start of its partition, and moves to the end as that is filled.
        ends.iter_mut().fold(0, |start, it| start + replace(it, start));
        // SAFETY: the buffer has just been taken.
        let room = unsafe { Scratch::of(&entries).slice::<u64>(end) };
        block.read_each(request, end, filter, |block| {
            for (at, &partition) in hash.of_each(block, hashes).iter().enumerate() {
                let next = &mut ends[partition as usize];
                let bag = if IS_PACKED { block.bags[at] as u64 } else { 0 };
                room[replace(next, *next + 1)].write(block.positions[at] as u64 | bag << 32);
            }
        });
        Ok(Self { entries, ends, is_packed: IS_PACKED })
    }

    #[inline]
    pub fn count(&self) -> usize {
        self.ends.len()
    }

    /// # Safety
    ///
    /// Nothing else has this partition's.
    #[inline]
    #[allow(clippy::mut_from_ref, reason = "each thread has partitions of its own")]
    pub unsafe fn entries(&self, partition: usize) -> &mut [u64] {
        let start = partition.checked_sub(1).map_or(0, |before| self.ends[before]);
        let first = self.entries.as_ptr().cast::<u64>();
        // SAFETY: the entries up to the last end have been written.
        unsafe { slice::from_raw_parts_mut(first.add(start), self.ends[partition] - start) }
    }

    /// Fills a block from some entries.
    #[inline]
    pub fn read(&self, request: &Request, entries: &[u64], block: &mut Block) {
        block.len = entries.len();
        for (at, &entry) in entries.iter().enumerate().take(Block::LEN) {
            let (position, bag) = match (self.is_packed, request.offsets) {
                (true, _) => (entry as u32 as usize, (entry >> 32) as usize),
                (false, None) => (entry as usize, entry as usize),
                (false, Some(offsets)) => {
                    (entry as usize, offsets.first_above(0..offsets.len(), entry as usize) - 1)
                }
            };
            block.indices[at] = request.indices.get(position) as u64;
            (block.positions[at], block.bags[at]) = (position, bag);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rows;

    #[test]
    fn each_index_but_padding_is_found_again_in_order_with_its_bag() {
        let indices = Vec::from_iter((0..200).map(|at| at * at % 41 - 1));
        let offsets = [0, 0, 7, 8, 8, 150, 200, 200];
        let rows = Rows::new(&indices, 1).padding(-1);
        for (rows, deal) in [rows, rows.bags(&offsets)].into_iter().flat_map(|it| {
            [Partitions::deal::<false>, Partitions::deal::<true>].map(|deal| (it, deal))
        }) {
            let (request, block, mut found) = (&rows.request, &mut Block::new(), Vec::new());
            let partitions = deal(request, 200, Hash::random(3, 0)).unwrap();
            for partition in 0..3 {
                // SAFETY: each is taken once.
                partitions.read(request, unsafe { partitions.entries(partition) }, block);
                assert!(block.positions[..block.len].is_sorted());
                assert!(found.iter().all(|(_, index, _)| !block.indices().contains(index)));
                found.extend(
                    (0..block.len)
                        .map(|at| (block.positions[at], block.indices[at], block.bags[at])),
                );
            }
            found.sort();
            let terms =
                (0..request.batch_rows()).flat_map(|bag| request.bag(bag).map(move |at| (at, bag)));
            let kept = terms.filter(|&(at, _)| indices[at] != -1);
            assert_eq!(found, Vec::from_iter(kept.map(|(at, bag)| (at, indices[at] as u64, bag))));
        }
    }
}
