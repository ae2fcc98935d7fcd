//! Which rows of a table a call touches, and where each finds its row of the batch.

use std::marker::PhantomData;

use super::indices::{AnyRowIndex, Erase, Integers, RowIndex};
use super::request::Request;
use crate::Error;
use crate::lookup::{AnyTable, plain_f32};

/// The rows of a table that one call updates or looks up.
///
/// Index `i` goes with row `i` of the batch, or with the row of its [bag](Self::bags). Nothing
/// is checked until the value is used.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Rows<'a, I> {
    pub(super) request: Request<'a>,
    index: PhantomData<I>,
}

impl<'a, I: RowIndex> Rows<'a, I> {
    /// The rows at `indices`, in that order, of tables that are `width` elements wide.
    pub fn new(indices: &'a [I], width: usize) -> Self {
        Self::of(I::erase(indices), width)
    }
}

impl<'a> Rows<'a, usize> {
    /// As [`new`](Self::new), for indices and offsets of `usize`.
    pub fn from_usize(indices: &'a [usize], width: usize) -> Self {
        Self::of(usize::erase(indices), width)
    }

    /// Each of the first `count` rows in turn: a dense step.
    pub fn all(count: usize, width: usize) -> Self {
        Self::of(Integers::Counting(count), width)
    }
}

impl<'a, I: AnyRowIndex> Rows<'a, I> {
    fn of(indices: Integers<'a>, width: usize) -> Self {
        let request = Request {
            indices,
            width,
            offsets: None,
            weights: None,
            padding: None,
            stride: None,
            prefetch: None,
            threads: None,
            mean: false,
            coalesce: false,
            seed: None,
        };
        Self { request, index: PhantomData }
    }

    /// Groups the indices: those from `offsets[b]` up to `offsets[b + 1]` share row `b` of the
    /// batch. The offsets start at 0, never fall, and end at the number of indices.
    pub fn bags(mut self, offsets: &'a [I]) -> Self {
        self.request.offsets = Some(I::erase(offsets));
        self
    }

    /// Multiplies the batch row of each index by its weight; in a lookup, the table's row.
    pub fn weights(mut self, weights: &'a [f32]) -> Self {
        self.request.weights = Some(weights);
        self
    }

    /// Also multiplies each weight by one over the number of indices in its bag, padding aside.
    pub fn mean(mut self) -> Self {
        self.request.mean = true;
        self
    }

    /// Skips every index equal to `index`, which need not be in the table.
    pub fn padding(mut self, index: I) -> Self {
        self.request.padding = Some(I::erase(&[index]).get(0));
        self
    }

    /// Sets the elements from one row of the batch to the next: at least the width. The batch
    /// may then be longer than its last row needs.
    pub fn batch_stride(mut self, elements: usize) -> Self {
        self.request.stride = Some(elements);
        self
    }

    /// Sums the batch rows of each index, in order, and applies the rule once to the sum.
    pub fn coalesce(mut self) -> Self {
        self.request.coalesce = true;
        self
    }

    /// Rounds each new element of an `f16` or `bf16` table up or down at random, so that on average it is exact.
    ///
    /// The random bits come from the seed, the index's position and the column, so they are the same on any number
    /// of threads. Give each step a new seed.
    pub fn stochastic_rounding(mut self, seed: u64) -> Self {
        self.request.seed = Some(seed);
        self
    }

    /// Fetches each row this many indices before it is needed; at 0, none early.
    pub fn prefetch(mut self, distance: usize) -> Self {
        self.request.prefetch = Some(distance);
        self
    }

    /// Uses at most this many threads. The result does not depend on it.
    pub fn threads(mut self, most: usize) -> Self {
        self.request.threads = Some(most);
        self
    }

    /// Sets each row of `pooled` to the sum of its bag's rows of `table`, in order. Without
    /// bags, each index is a bag. This is the forward pass whose gradient a rule applies.
    ///
    /// # Errors
    ///
    /// Lengths that do not fit, bad offsets and indices outside the table are all refused before
    /// anything is written.
    pub fn lookup(self, table: &[f32], pooled: &mut [f32]) -> Result<(), Error> {
        self.request.lookup(plain_f32(table), pooled)
    }

    /// As [`lookup`](Self::lookup), in an `Embeddings`: a table of any kind, with a compiled kernel to read it.
    ///
    /// # Errors
    ///
    /// As for `lookup`.
    pub fn lookup_in<'t>(
        self,
        table: impl Into<AnyTable<'t>>,
        pooled: &mut [f32],
    ) -> Result<(), Error> {
        self.request.lookup(table.into(), pooled)
    }
}
