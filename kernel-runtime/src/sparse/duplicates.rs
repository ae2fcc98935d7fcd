//! Links each index of a batch to the next that is equal to it, in eight bytes an index.
//!
//! A hash table with open addressing holds the latest position of each index so far.

use std::hash::{BuildHasher, RandomState};
use std::hint::select_unpredictable;
use std::ops::Range;

use super::filter::as_bits;
use super::indices::Integers;
use super::request::Request;
use crate::Error;
use crate::lookup::Bags;
use crate::pool::room_for;

/// A link is twice the next position, plus this if an earlier position has the same index. Position 0 is never
/// next, so it stands for none.
const FOLLOWS: usize = 1;
/// A short batch has up to this many slots, so that few of its indices collide.
const CHEAP_SLOTS: usize = 1 << 16;

#[allow(private_interfaces, reason = "only this module looks inside")]
pub(super) enum Duplicates {
    Few(Chains<u32>),
    Many(Chains<usize>),
}

/// How often an index comes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occurs {
    Once,
    Repeatedly,
}

struct Chains<N> {
    links: Vec<N>,
    /// The bag of each position, if there are bags.
    bags: Vec<N>,
    /// What the mean multiplies by in each bag, where that takes counting.
    shares: Vec<f32>,
}

/// A type that is wide enough for the links and the bags of some batch.
trait Word: Copy + Default {
    fn new(number: usize) -> Self;
    fn get(self) -> usize;
}

impl Word for u32 {
    #[inline(always)]
    fn new(number: usize) -> Self {
        number as u32
    }

    #[inline(always)]
    fn get(self) -> usize {
        self as usize
    }
}

impl Word for usize {
    #[inline(always)]
    fn new(number: usize) -> Self {
        number
    }

    #[inline(always)]
    fn get(self) -> usize {
        self
    }
}

impl Duplicates {
    /// Among the indices before position `end`, which are padding or else below `rows`.
    #[inline]
    pub fn find(request: &Request, end: usize, rows: usize) -> Result<Self, Error> {
        match u32::try_from(end.saturating_mul(2).saturating_add(1).max(request.batch_rows())) {
            Ok(_) => Chains::find(request, end, rows).map(Self::Few),
            Err(_) => Chains::find(request, end, rows).map(Self::Many),
        }
    }

    /// A bit for each of up to 64 positions: whether it is the first of an index that occurs so.
    #[inline(always)]
    pub fn firsts(&self, positions: Range<usize>, occurs: Occurs) -> u64 {
        match self {
            Self::Few(chains) => chains.firsts(positions, occurs),
            Self::Many(chains) => chains.firsts(positions, occurs),
        }
    }

    /// Lists a bag for each of these first positions, with the weighted row of the batch of each equal index.
    #[inline]
    pub fn list(&self, request: &Request, firsts: &[usize], list: &mut Bags) {
        match self {
            Self::Few(chains) => chains.list(request, firsts, list),
            Self::Many(chains) => chains.list(request, firsts, list),
        }
    }
}

impl<N: Word> Chains<N> {
    #[inline]
    fn find(request: &Request, end: usize, rows: usize) -> Result<Self, Error> {
        let zeros = |count| {
            let mut zeros = room_for(count)?;
            zeros.resize(count, N::default());
            Ok(zeros)
        };
        let slots = end.saturating_mul(8).min(CHEAP_SLOTS).min(rows.saturating_add(1)).max(end);
        let (mut links, mut table) = (zeros(end)?, zeros(slots)?);
        match request.indices {
            Integers::Unsigned(list) => link(list, rows, &mut links, &mut table),
            Integers::Wide(list) => link(list, rows, &mut links, &mut table),
            Integers::Narrow(list) => link(list, rows, &mut links, &mut table),
            Integers::Counting(_) => {}
        }

        let (mut bags, bag_count) = (table, request.offsets.map_or(0, |_| request.batch_rows()));
        if let Some(offsets) = request.offsets {
            offsets.each_bag(&mut 0, &(0..end), |bag, part| bags[part].fill(N::new(bag)));
        }
        let counted = if request.mean && request.padding.is_some() { bag_count } else { 0 };
        let mut shares = room_for(counted)?;
        shares.extend((0..counted).map(|bag| request.share(bag)));
        Ok(Self { links, bags, shares })
    }

    #[inline(always)]
    fn firsts(&self, positions: Range<usize>, occurs: Occurs) -> u64 {
        let has_next = occurs == Occurs::Repeatedly;
        let links = self.links[positions].iter().map(|link| link.get());
        as_bits(links.map(|link| (link & FOLLOWS == 0) & ((link != 0) == has_next)))
    }

    #[inline]
    fn list(&self, request: &Request, firsts: &[usize], list: &mut Bags) {
        let (stride, has_bags) = (request.stride_bytes(), request.offsets.is_some());
        let (links, bags) = (&self.links[..], &self.bags[..]);
        let is_weighted = request.weights.is_some() || request.mean;
        let share = |bag| self.shares.get(bag).copied().unwrap_or_else(|| request.share(bag));
        let (mut at, mut position) = (0, firsts[0]);
        // A loop over the duplicates of each would end at a point that no CPU can predict.
        list.extend(|| {
            let next_first = *firsts.get(at + 1).or(firsts.get(at))?;
            let bag = if has_bags { bags[position].get() } else { position };
            let weight = if is_weighted { request.weight(position, share(bag)) } else { 1.0 };
            let next = links[position].get() / 2;
            position = select_unpredictable(next == 0, next_first, next);
            at += usize::from(next == 0);
            Some((bag * stride, weight, next == 0))
        });
    }
}

/// Fills `links`. The table is empty, and has a slot for each of them at least.
#[inline]
fn link<I: Copy + PartialEq + Into<i64>, N: Word>(
    indices: &[I],
    rows: usize,
    links: &mut [N],
    table: &mut [N],
) {
    let (indices, slots) = (&indices[..links.len()], table.len());
    // If it can, each row has a slot to itself, and the padding has one more.
    let is_direct = rows < slots;
    // The result does not depend on the hash, so it can be one that no input is made to defeat.
    let keys = [0, 1].map(|key| RandomState::new().hash_one(key));
    // A table that could be over half full takes half of the hashes at a time.
    let last_half = u64::from(!is_direct && 2 * links.len() > slots);
    for half in 0..=last_half {
        if half > 0 {
            table.fill(N::default());
        }
        for (position, &index) in indices.iter().enumerate() {
            // A slot has twice the position after the latest, plus that one's `FOLLOWS`.
            let latest = |entry: N| {
                select_unpredictable(entry.get() == 0, position + 1, entry.get() / 2) - 1
            };
            let mut slot = (index.into() as u64).min(rows as u64) as usize;
            if !is_direct {
                let hash = hash(index.into() as u64, keys);
                if hash >> 63 & last_half != half {
                    continue;
                }
                slot = ((u128::from(hash << 1) * slots as u128) >> 64) as usize;
                while indices[latest(table[slot])] != index {
                    slot = if slot + 1 == slots { 0 } else { slot + 1 };
                }
            }
            let (entry, follows) = (table[slot], usize::from(table[slot].get() != 0));
            // With no earlier position, the second of these undoes the first.
            links[latest(entry)] = N::new(2 * position + (entry.get() & FOLLOWS));
            links[position] = N::new(follows);
            table[slot] = N::new(2 * (position + 1) + follows);
        }
    }
}

#[inline(always)]
fn hash(index: u64, keys: [u64; 2]) -> u64 {
    let product = u128::from(index ^ keys[0]) * u128::from(keys[1] | 1);
    (product as u64 ^ (product >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_table_links_equal_indices_in_order() {
        let indices = Vec::from_iter((0..300i64).map(|at| (at * at + at / 7) % 101 - 1));
        let expected = Vec::from_iter((0..300).map(|at| {
            let next = (at + 1..300).find(|&next| indices[next] == indices[at]);
            2 * next.unwrap_or(0) + usize::from(indices[..at].contains(&indices[at]))
        }));
        // A slot for each row, a sparse table, and one that takes two halves.
        for (rows, slots) in [(100, 300), (5000, 2400), (5000, 300)] {
            let mut links = vec![0usize; 300];
            link(&indices, rows, &mut links, &mut vec![0; slots]);
            assert_eq!(links, expected);
        }
    }
}
