//! Visits the rows of a large table roughly in the order of their addresses.
//!
//! On small pages nearly every row misses the TLB, and the walk to a page is quicker if the last
//! was to a neighbour. Updates of one row keep their order, so the result does not change.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::routine::Pair;

const BUCKETS: usize = 256;
/// With fewer indices than this, too few would share a bucket.
pub(super) const FEWEST_INDICES: usize = 4 * BUCKETS;
/// The batch is then read out of order, so only this much of it is sorted at a time.
const BATCH_BYTES: usize = 4 << 20;
const MOST_INDICES: usize = 16 << 10;

/// How many indices to sort at a time, if enough of them fit.
#[inline]
pub(super) fn indices_at_once(stride_bytes: usize) -> Option<usize> {
    Some((BATCH_BYTES / stride_bytes.max(1)).min(MOST_INDICES)).filter(|&n| n >= FEWEST_INDICES)
}

/// A counting sort of `indices[range]`, which are all below `rows`, by their highest bits.
pub(super) fn sort<'p, I: Copy + Into<i64>>(
    (indices, range): (&[I], Range<usize>),
    rows: usize,
    stride_bytes: usize,
    room: &'p mut [MaybeUninit<Pair>],
) -> &'p [Pair] {
    let shift = rows.div_ceil(BUCKETS).next_power_of_two().ilog2();
    let bucket = |index: I| (index.into() >> shift) as usize;
    let (indices, room) = (&indices[range.clone()], &mut room[..range.len()]);
    let mut places = [0; BUCKETS];
    indices.iter().for_each(|&index| places[bucket(index)] += 1);
    places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
    for (position, &index) in range.zip(indices) {
        let place = &mut places[bucket(index)];
        room[*place].write(Pair { index: index.into(), offset: position * stride_bytes });
        *place += 1;
    }
    // SAFETY: the buckets' places cover the room, and each has been written.
    unsafe { std::slice::from_raw_parts(room.as_ptr().cast(), room.len()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_come_together_and_keep_their_order() {
        let indices = [5, 1023, 7, 0, 4, 1020, 7, 9];
        let mut room = [MaybeUninit::uninit(); 8];
        let sorted = sort((&indices, 1..7), 1024, 10, &mut room);
        let sorted: Vec<_> = sorted.iter().map(|pair| (pair.index, pair.offset)).collect();
        assert_eq!(sorted, [(0, 30), (7, 20), (4, 40), (7, 60), (1023, 10), (1020, 50)]);
    }
}
