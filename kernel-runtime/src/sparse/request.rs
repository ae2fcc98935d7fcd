//! A call's [`Rows`](super::Rows) as the drivers see them, and the checks of its lists.

use std::ops::Range;

use super::indices::Integers;
use super::sizes::Sizes;
use crate::dispatch::vectorized;
use crate::grid::chunks;
use crate::tuning::tuning;
use crate::{Error, threads};

/// The indices that are checked before any branch.
const CHECKED_AT_ONCE: usize = 1024;

/// It has no index type, so that the drivers are compiled once.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request<'a> {
    pub indices: Integers<'a>,
    pub width: usize,
    pub offsets: Option<Integers<'a>>,
    pub weights: Option<&'a [f32]>,
    pub padding: Option<i64>,
    pub stride: Option<usize>,
    pub prefetch: Option<usize>,
    pub threads: Option<usize>,
    pub mean: bool,
    pub coalesce: bool,
    /// For stochastic rounding.
    pub seed: Option<u64>,
}

impl Request<'_> {
    #[inline]
    pub fn batch_rows(&self) -> usize {
        self.sizes().batch_rows()
    }

    #[inline]
    pub fn stride(&self) -> usize {
        self.sizes().stride()
    }

    /// It wraps only where no row exists for it to reach.
    #[inline]
    pub fn stride_bytes(&self) -> usize {
        self.stride().wrapping_mul(size_of::<f32>())
    }

    #[inline]
    pub fn is_weighted(&self) -> bool {
        self.weights.is_some() || self.mean
    }

    /// Whether a rule is given its rows of the batch by a [`Stage`](super::stage::Stage).
    #[inline]
    pub fn is_staged(&self) -> bool {
        self.is_weighted() && !self.coalesce
    }

    /// The positions of the indices that share a row of the batch.
    #[inline]
    pub fn bag(&self, row: usize) -> Range<usize> {
        match self.offsets {
            Some(offsets) => offsets.get(row) as usize..offsets.get(row + 1) as usize,
            None => row..row + 1,
        }
    }

    #[inline]
    pub fn thread_count(&self) -> usize {
        match self.indices.len().saturating_mul(self.width) / tuning().sparse.thread_elements {
            0 | 1 => 1,
            useful => threads::available(self.threads).min(useful),
        }
    }

    #[inline]
    fn sizes(&self) -> Sizes {
        Sizes {
            indices: self.indices.len(),
            width: self.width,
            offsets: self.offsets.map(Integers::len),
            weights: self.weights.map(<[f32]>::len),
            stride: self.stride,
        }
    }

    /// Checks all that does not depend on the tables. The other methods rely on it. Also returns whether each row of
    /// the batch has just one index.
    #[inline]
    pub fn check(&self) -> Result<(Sizes, bool), Error> {
        let sizes = self.sizes();
        sizes.check()?;
        let none_is_empty = self.offsets.map_or(Ok(true), |it| check_offsets(it, sizes.indices))?;
        Ok((sizes, none_is_empty && sizes.batch_rows() == sizes.indices))
    }

    /// The position of the first index outside a table of `rows`, or else the number of indices.
    #[inline]
    pub fn valid_prefix(&self, rows: usize) -> usize {
        let count = self.indices.len();
        let is_bad = |index: i64| index as u64 >= rows as u64 && Some(index) != self.padding;
        let first_bad = |positions: Range<usize>| {
            let is_good = vectorized(
                #[inline(always)]
                || self.indices.are_below(positions.clone(), rows),
            );
            positions.take_while(|_| !is_good).find(|&position| is_bad(self.indices.get(position)))
        };
        chunks(&(0..count), CHECKED_AT_ONCE).find_map(first_bad).unwrap_or(count)
    }

    /// The outcome of a call that got as far as `position`.
    #[inline]
    pub fn outcome(&self, position: usize, rows: usize) -> Result<(), Error> {
        if position == self.indices.len() {
            return Ok(());
        }
        Err(Error::IndexOutsideTable { position, index: self.indices.get(position), rows })
    }
}

/// Returns whether every bag has an index.
#[inline]
fn check_offsets(offsets: Integers, indices: usize) -> Result<bool, Error> {
    let (last, mut previous) = (offsets.len() - 1, 0);
    let least_step = vectorized(
        #[inline(always)]
        || offsets.least_step(),
    );
    if least_step >= 0 && [offsets.get(0), offsets.get(last)] == [0, indices as i64] {
        return Ok(least_step > 0);
    }
    for position in 0..=last {
        let least = if position == last { indices as i64 } else { previous };
        let most = if position == 0 { 0 } else { indices as i64 };
        previous = offsets.get(position);
        if !(least..=most).contains(&previous) {
            return Err(Error::BagOffset { position, offset: previous, indices });
        }
    }
    unreachable!("some offset is out of order")
}
