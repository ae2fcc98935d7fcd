//! Which rows of a table a call touches, and where each finds its row of the batch.

use std::fmt::Debug;
use std::marker::PhantomData;
use std::ops::Range;

use super::sizes::Sizes;
use crate::{Error, threads};

/// A thread is worth waking for this many elements.
const ELEMENTS_PER_THREAD: usize = 1 << 16;

/// The types of an index: `i32` and `i64`.
#[allow(private_bounds, reason = "it seals the trait")]
pub trait RowIndex: Erase + Copy + Debug + Into<i64> + Send + Sync + 'static {}

impl RowIndex for i32 {}
impl RowIndex for i64 {}

trait Erase: Sized {
    fn erase(list: &[Self]) -> Integers<'_>;
}

impl Erase for i32 {
    fn erase(list: &[i32]) -> Integers<'_> {
        Integers::Narrow(list)
    }
}

impl Erase for i64 {
    fn erase(list: &[i64]) -> Integers<'_> {
        Integers::Wide(list)
    }
}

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
        let request = Request {
            indices: I::erase(indices),
            width,
            offsets: None,
            weights: None,
            padding: None,
            stride: None,
            prefetch: None,
            threads: None,
            mean: false,
            coalesce: false,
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
        self.request.padding = Some(index.into());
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
        self.request.lookup(table, pooled)
    }
}

/// Indices or offsets, of either type.
#[derive(Clone, Copy, Debug)]
pub enum Integers<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

impl Integers<'_> {
    pub(super) fn len(self) -> usize {
        match self {
            Self::Narrow(list) => list.len(),
            Self::Wide(list) => list.len(),
        }
    }

    #[inline]
    pub(super) fn get(self, position: usize) -> i64 {
        match self {
            Self::Narrow(list) => list[position].into(),
            Self::Wide(list) => list[position],
        }
    }
}

/// [`Rows`] without its index type, so that the drivers are compiled once.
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
}

impl Request<'_> {
    pub fn batch_rows(&self) -> usize {
        self.sizes().batch_rows()
    }

    pub fn stride(&self) -> usize {
        self.sizes().stride()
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
        match self.indices.len().saturating_mul(self.width) / ELEMENTS_PER_THREAD {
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

    /// Checks all that does not depend on the tables. The other methods rely on it.
    #[inline]
    pub fn check(&self) -> Result<Sizes, Error> {
        let sizes = self.sizes();
        sizes.check()?;
        self.offsets.map_or(Ok(()), |offsets| check_offsets(offsets, sizes.indices))?;
        Ok(sizes)
    }

    /// The position of the first index outside a table of `rows`, or else the number of indices.
    #[inline]
    pub fn valid_prefix(&self, rows: usize) -> usize {
        let is_bad = |index: i64| index as u64 >= rows as u64 && Some(index) != self.padding;
        let first = match self.indices {
            Integers::Narrow(list) => list.iter().position(|&index| is_bad(index.into())),
            Integers::Wide(list) => list.iter().position(|&index| is_bad(index)),
        };
        first.unwrap_or(self.indices.len())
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

#[inline]
fn check_offsets(offsets: Integers, indices: usize) -> Result<(), Error> {
    let last = offsets.len() - 1;
    let mut previous = 0;
    for position in 0..=last {
        let least = if position == last { indices as i64 } else { previous };
        let most = if position == 0 { 0 } else { indices as i64 };
        previous = offsets.get(position);
        if !(least..=most).contains(&previous) {
            return Err(Error::BagOffset { position, offset: previous, indices });
        }
    }
    Ok(())
}
