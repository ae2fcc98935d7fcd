//! Links each index of a batch to the next that is equal to it, in eight bytes an index.
//!
//! Positions are linked, in order, into the buckets of a hash table. Then each bucket is separated by index.

use std::hash::{BuildHasher, RandomState};

use super::indices::Integers;
use super::request::Request;
use crate::Error;
use crate::pool::room_for;
use crate::rows::stochastic::mix;

/// A link is twice the next position, plus this if an earlier position has the same index. Position 0 is never
/// next, so it stands for none.
const FOLLOWS: usize = 1;
/// A short batch has up to this many buckets, so that few of its indices share one.
const CHEAP_BUCKETS: usize = 1 << 14;

pub(super) struct Duplicates {
    links: Numbers,
    /// The bag of each position, if there are bags.
    bags: Numbers,
    /// What the mean multiplies by in each bag, where that takes counting.
    shares: Vec<f32>,
}

/// Numbers of 32 bits, with as many more if they need them.
struct Numbers {
    low: Vec<u32>,
    high: Vec<u32>,
}

impl Numbers {
    #[inline]
    fn zeros(count: usize, most: usize) -> Result<Self, Error> {
        let zeros = |count| {
            let mut zeros = room_for(count)?;
            zeros.resize(count, 0);
            Ok(zeros)
        };
        Ok(Self {
            low: zeros(count)?,
            high: zeros(if u32::try_from(most).is_ok() { 0 } else { count })?,
        })
    }

    #[inline(always)]
    fn get(&self, at: usize) -> usize {
        (u64::from(self.high.get(at).copied().unwrap_or(0)) << 32 | u64::from(self.low[at]))
            as usize
    }

    #[inline(always)]
    fn set(&mut self, at: usize, value: usize) {
        self.low[at] = value as u32;
        if let Some(high) = self.high.get_mut(at) {
            *high = (value as u64 >> 32) as u32;
        }
    }
}

impl Duplicates {
    /// Among the indices before position `end`, which are padding or else below `rows`.
    #[inline]
    pub fn find(request: &Request, end: usize, rows: usize) -> Result<Self, Error> {
        let (indices, most) = (request.indices, end.saturating_mul(2).max(request.batch_rows()));
        let buckets = end.saturating_mul(4).min(CHEAP_BUCKETS).max(end);
        let (mut links, mut firsts) = (Numbers::zeros(end, most)?, Numbers::zeros(buckets, most)?);
        let mut link = |position: usize, bucket: usize, follows: usize| {
            let next = firsts.get(bucket);
            // With no next position this marks position 0, whose own link is written last.
            links.set(next / 2, links.get(next / 2) | follows);
            links.set(position, next);
            firsts.set(bucket, 2 * position);
        };
        if rows < buckets {
            // Each row has a bucket to itself, and the padding has one more.
            (0..end).rev().for_each(|position| {
                link(position, (indices.get(position) as u64).min(rows as u64) as usize, FOLLOWS)
            });
        } else {
            // The result does not depend on the hash, so it can be one that no input is made to defeat.
            let seed = RandomState::new().hash_one(());
            let bucket = |index: i64| {
                ((u128::from(mix(seed, index as u64)) * buckets as u128) >> 64) as usize
            };
            (0..end).rev().for_each(|position| link(position, bucket(indices.get(position)), 0));
            separate(&mut links, indices);
        }

        let (mut bags, bag_count) = (firsts, request.offsets.map_or(0, |_| request.batch_rows()));
        for bag in 0..bag_count {
            request
                .bag(bag)
                .take_while(|&position| position < end)
                .for_each(|position| bags.set(position, bag));
        }
        let counted = if request.mean && request.padding.is_some() { bag_count } else { 0 };
        let mut shares = room_for(counted)?;
        shares.extend((0..counted).map(|bag| request.share(bag)));
        Ok(Self { links, bags, shares })
    }

    #[inline(always)]
    pub fn is_first(&self, position: usize) -> bool {
        self.links.get(position) & FOLLOWS == 0
    }

    /// Visits the batch row and the weight of each later position that has the same index.
    #[inline(always)]
    pub fn each_later(
        &self,
        request: &Request,
        mut position: usize,
        mut visit: impl FnMut(usize, f32),
    ) {
        while let next @ 1.. = self.links.get(position) / 2 {
            position = next;
            let bag = request.offsets.map_or(position, |_| self.bags.get(position));
            let share = self.shares.get(bag).copied().unwrap_or_else(|| request.share(bag));
            visit(bag, request.weight(position, share));
        }
    }
}

/// Has each position that is the first of its index take the equal ones out of its bucket.
#[inline]
fn separate(links: &mut Numbers, indices: Integers) {
    for first in 0..links.low.len() {
        if links.get(first) & FOLLOWS != 0 {
            continue;
        }
        // The last position that has this index, and the last that has any other.
        let (index, mut last, mut next) =
            (indices.get(first), [Some(first), None], links.get(first) / 2);
        links.set(first, 0);
        while next != 0 {
            let (position, is_other) = (next, indices.get(next) != index);
            next = links.get(position) / 2;
            links.set(position, if is_other { 0 } else { FOLLOWS });
            if let Some(before) = last[usize::from(is_other)].replace(position) {
                links.set(before, links.get(before) + 2 * position);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_their_high_bits_if_they_may_have_any() {
        let mut numbers = Numbers::zeros(2, usize::MAX).unwrap();
        numbers.set(1, usize::MAX - 5);
        assert_eq!([numbers.get(0), numbers.get(1)], [0, usize::MAX - 5]);
        assert!(Numbers::zeros(2, u32::MAX as usize).unwrap().high.is_empty());
    }
}
