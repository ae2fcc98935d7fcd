//! Links each index of a batch to the next that is equal to it, in eight bytes an index.
//!
//! A hash table with open addressing holds the earliest position of each index so far, going backward.

use std::hash::{BuildHasher, RandomState};
use std::hint::select_unpredictable;

use super::request::Request;
use crate::Error;
use crate::lookup::Bags;
use crate::pool::room_for;

/// A link is twice the next position, plus this if an earlier position has the same index. Position 0 is never
/// next, so it stands for none.
const FOLLOWS: usize = 1;
/// A short batch has up to this many slots, so that few of its indices collide.
const CHEAP_SLOTS: usize = 1 << 16;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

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

    #[inline]
    fn clear(&mut self) {
        self.low.fill(0);
        self.high.fill(0);
    }

    #[inline(always)]
    fn get(&self, at: usize) -> usize {
        self.reader()(at)
    }

    /// It holds the slices themselves, so that a loop need not load them again after each store.
    #[inline(always)]
    fn reader(&self) -> impl Fn(usize) -> usize {
        let (low, high) = (&self.low[..], &self.high[..]);
        move |at| match high {
            [] => low[at] as usize,
            _ => (u64::from(high[at]) << 32 | u64::from(low[at])) as usize,
        }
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
        let most = end.saturating_mul(2).max(request.batch_rows());
        let slots = end.saturating_mul(8).min(CHEAP_SLOTS).min(rows.saturating_add(1)).max(end);
        let (mut links, mut firsts) = (Numbers::zeros(end, most)?, Numbers::zeros(slots, most)?);
        if rows < slots {
            // Each row has a slot to itself, and the padding has one more.
            link(request, &mut links, &mut firsts, |index| Some(index.min(rows as u64) as usize));
        } else {
            // The result does not depend on the hash, so it can be one that no input is made to defeat.
            let keys = [0, 1].map(|key| RandomState::new().hash_one(key));
            // A table that could be over half full takes half of the hashes at a time.
            let halves = u64::from(2 * end > slots);
            for half in 0..=halves {
                if half > 0 {
                    firsts.clear();
                }
                link(request, &mut links, &mut firsts, |index| {
                    let product = u128::from(index ^ keys[0]) * u128::from(keys[1] | 1);
                    let hash = (product as u64 ^ (product >> 64) as u64).wrapping_mul(GOLDEN_RATIO);
                    let slot = ((u128::from(hash << 1) * slots as u128) >> 64) as usize;
                    (hash >> 63 & halves == half).then_some(slot)
                });
            }
        }

        let (mut bags, bag_count) = (firsts, request.offsets.map_or(0, |_| request.batch_rows()));
        if let Some(offsets) = request.offsets {
            offsets.each_bag(&mut 0, &(0..end), |bag, part| part.for_each(|at| bags.set(at, bag)));
        }
        let counted = if request.mean && request.padding.is_some() { bag_count } else { 0 };
        let mut shares = room_for(counted)?;
        shares.extend((0..counted).map(|bag| request.share(bag)));
        Ok(Self { links, bags, shares })
    }

    /// Whether each position, from this one on, is the first of its index.
    #[inline(always)]
    pub fn are_first(&self, first: usize) -> impl Iterator<Item = bool> {
        self.links.low[first..].iter().map(|&link| link as usize & FOLLOWS == 0)
    }

    /// Lists a bag for each of these first positions, with the weighted row of the batch of each equal index.
    #[inline]
    pub fn list(&self, request: &Request, firsts: &[usize], list: &mut Bags) {
        let (stride, has_bags) = (request.stride_bytes(), request.offsets.is_some());
        let (links, bags) = (self.links.reader(), self.bags.reader());
        let is_weighted = request.weights.is_some() || request.mean;
        let (mut at, mut position) = (0, firsts[0]);
        // A loop over the duplicates of each would end at a point that no CPU can predict.
        list.extend(|| {
            let next_first = *firsts.get(at + 1).or(firsts.get(at))?;
            let (bag, next) =
                (if has_bags { bags(position) } else { position }, links(position) / 2);
            let weight = if is_weighted { self.weight(request, position, bag) } else { 1.0 };
            position = select_unpredictable(next == 0, next_first, next);
            at += usize::from(next == 0);
            Some((bag * stride, weight, next == 0))
        });
    }

    #[inline]
    fn weight(&self, request: &Request, position: usize, bag: usize) -> f32 {
        request
            .weight(position, self.shares.get(bag).copied().unwrap_or_else(|| request.share(bag)))
    }
}

/// Links the positions whose index has a `home` among the slots of `firsts`, which are empty.
#[inline(always)]
fn link(
    request: &Request,
    links: &mut Numbers,
    firsts: &mut Numbers,
    home: impl Fn(u64) -> Option<usize>,
) {
    let (indices, slots) = (request.indices, firsts.low.len());
    for position in (0..links.low.len()).rev() {
        let index = indices.get(position);
        let Some(mut slot) = home(index as u64) else { continue };
        // There is a slot for each position, so one is free.
        let mut next = firsts.get(slot);
        while indices.get(select_unpredictable(next == 0, position, next)) != index {
            slot = if slot + 1 == slots { 0 } else { slot + 1 };
            next = firsts.get(slot);
        }
        // With no next position, this marks the current one, whose link is about to be written.
        let marked = select_unpredictable(next == 0, position, next);
        links.set(marked, links.get(marked) | FOLLOWS);
        links.set(position, 2 * next);
        firsts.set(slot, position);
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
