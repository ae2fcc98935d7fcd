//! The pooled lookup: the forward pass of an embedding layer. It allocates nothing.

use std::ops::Range;

use super::indices::Integers;
use super::request::Request;
use crate::grid::{Grid, chunks, share};
use crate::lookup::{AnyTable, Bags, List, Source, Terms};
use crate::{Error, threads};

/// Bags differ in length, so each thread gets several pieces to even that out.
const PIECES_PER_THREAD: usize = 4;

impl Request<'_> {
    #[inline]
    pub fn lookup(&self, table: AnyTable, pooled: &mut [f32]) -> Result<(), Error> {
        let are_single = self.check_lookup(table, pooled.len())?;
        let (threads, pooled) =
            (self.thread_count(), Grid::dense(pooled.as_mut_ptr().cast(), 0, 0));
        let pieces = if threads == 1 { 1 } else { threads * PIECES_PER_THREAD };
        threads::run(threads, pieces, &|piece| {
            // SAFETY: the call was checked, and no other piece has these bags.
            unsafe {
                self.pool(
                    (table, are_single),
                    share(&(0..self.batch_rows()), 1, (piece, pieces)),
                    pooled.at(0, 0).cast(),
                )
            }
        });
        Ok(())
    }

    /// Returns whether each bag has one index.
    #[inline]
    pub fn check_lookup(&self, table: AnyTable, pooled: usize) -> Result<bool, Error> {
        let (sizes, are_single) = self.check()?;
        // An error counts the elements of the caller's slice.
        let (row_bytes, unit) = (table.form.row_bytes(self.width), table.form.bytes(1));
        let (len, width) = (
            table.bytes.len() / unit,
            if row_bytes == usize::MAX { self.width } else { row_bytes / unit },
        );
        if !len.is_multiple_of(width) {
            return Err(Error::PartialRow { what: "table", len, width });
        }
        sizes.check_batch("pooled", pooled)?;
        self.outcome(self.valid_prefix(len / width), len / width).map(|()| are_single)
    }

    /// # Safety
    ///
    /// The call passed `check_lookup`, for the slice at `pooled`, and `are_single` is what that returned. Nothing else is using these bags' rows of it.
    #[inline]
    pub unsafe fn pool(
        &self,
        (table, are_single): (AnyTable, bool),
        bags: Range<usize>,
        pooled: *mut f32,
    ) {
        let source =
            Source::new(table, [self.width, table.form.row_bytes(self.width)], self.prefetch);
        let (count, stride, weights) =
            (self.indices.len(), self.stride(), self.weights.map(<[f32]>::as_ptr));
        let sums = |bag: usize| (pooled.wrapping_add(bag.wrapping_mul(stride)), stride);
        let is_as_given = self.padding.is_none() && !self.mean && count <= List::LONGEST;
        let indices = self.indices.list().filter(|_| is_as_given);
        // The last few bags have too few indices after them to prefetch by, so they are listed.
        let starts = self.offsets.unwrap_or(Integers::Counting(usize::MAX));
        let split = match count.checked_sub(source.distance).filter(|_| indices.is_some()) {
            Some(most) if most == count => bags.end,
            Some(most) => starts.first_above(bags.start + 1..bags.end + 1, most) - 1,
            None => bags.start,
        };
        // SAFETY: the offsets were checked, every index but the padding is in the table, and each bag is summed once.
        unsafe {
            match (indices.filter(|_| split > bags.start), starts.list()) {
                (None, _) => {}
                (Some(indices), Some(offsets)) => {
                    let offsets = offsets.part(bags.start..split + 1);
                    source.sum(
                        &Terms { indices, weights, offsets, resumes: false, are_single },
                        sums(bags.start),
                    );
                }
                (Some(indices), None) => {
                    for bags in chunks(&(bags.start..split), List::COUNTED) {
                        let terms = Terms {
                            indices: indices.part(bags.start..count),
                            weights: weights.map(|weights| weights.add(bags.start)),
                            offsets: indices.counting(bags.len()),
                            resumes: false,
                            are_single,
                        };
                        source.sum(&terms, sums(bags.start));
                    }
                }
            }
            if split == bags.end {
                return;
            }
            Bags::sum(source, self.is_weighted(), sums(split), |list| {
                for bag in split..bags.end {
                    self.each_term(bag, |index, weight| list.push(index, weight));
                    list.end_bag();
                }
            });
        }
    }
}
