//! The pooled lookup: the forward pass of an embedding layer. It allocates nothing.

use std::ops::Range;

use super::indices::Integers;
use super::request::Request;
use crate::dispatch::vectorized;
use crate::grid::{Grid, share};
use crate::lookup::{AnyTable, Bags, Source};
use crate::{Error, threads};

/// Bags differ in length, so each thread gets several pieces to even that out.
const PIECES_PER_THREAD: usize = 4;

impl Request<'_> {
    #[inline]
    pub fn lookup(&self, table: AnyTable, pooled: &mut [f32]) -> Result<(), Error> {
        self.check_lookup(table, pooled.len())?;
        let (threads, pooled) =
            (self.thread_count(), Grid::dense(pooled.as_mut_ptr().cast(), 0, 0));
        let pieces = if threads == 1 { 1 } else { threads * PIECES_PER_THREAD };
        threads::run(threads, pieces, &|piece| {
            // SAFETY: the call was checked, and no other piece has these bags.
            unsafe {
                self.pool(
                    table,
                    share(&(0..self.batch_rows()), 1, (piece, pieces)),
                    pooled.at(0, 0).cast(),
                )
            }
        });
        Ok(())
    }

    #[inline]
    pub fn check_lookup(&self, table: AnyTable, pooled: usize) -> Result<(), Error> {
        let sizes = self.check()?;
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
        self.outcome(self.valid_prefix(len / width), len / width)
    }

    /// # Safety
    ///
    /// The call passed `check_lookup`, for the slice at `pooled`. Nothing else is using these bags' rows of it.
    #[inline]
    pub unsafe fn pool(&self, table: AnyTable, bags: Range<usize>, pooled: *mut f32) {
        let (source, stride) =
            (Source { table, width: self.width, distance: self.prefetch }, self.stride());
        let sums = (pooled.wrapping_add(bags.start.wrapping_mul(stride)), stride);
        let row_bytes = table.form.row_bytes(self.width);
        // SAFETY: every index but the padding is in the table, and each bag is ended once.
        unsafe {
            Bags::sum(source, self.weights.is_some() || self.mean, sums, |list| {
                if self.padding.is_none() && !self.mean {
                    return vectorized(
                        #[inline(always)]
                        || {
                            self.list_in_runs(
                                bags,
                                [table.bytes.len() / row_bytes, row_bytes],
                                list,
                            )
                        },
                    );
                }
                for bag in bags {
                    self.each_term(bag, usize::MAX, |term| {
                        list.push(term.pair.index as usize * row_bytes, term.weight)
                    });
                    list.end_bag();
                }
            });
        }
    }

    /// For terms that are just as the caller listed them, so that many can be converted at once.
    #[inline(always)]
    fn list_in_runs(&self, mut bags: Range<usize>, [rows, row_bytes]: [usize; 2], list: &mut Bags) {
        let has_short_factors = u32::try_from(rows | row_bytes).is_ok();
        // Without bags, bag `b` starts at index `b`.
        let starts = self.offsets.unwrap_or(Integers::Counting(usize::MAX));
        let mut first = if bags.is_empty() { 0 } else { starts.get(bags.start) as usize };
        while !bags.is_empty() {
            let most = bags.len().min(Bags::CAPACITY);
            let end = (first + Bags::CAPACITY).min(starts.get(bags.start + most) as usize);
            let ends =
                bags.start + 1..starts.first_above(bags.start + 1..bags.start + most + 1, end);
            let (closed, is_open) = (ends.len(), (starts.get(ends.end - 1) as usize) < end);
            let weights = self.weights.map(|weights| &weights[first..end]);
            // SAFETY: there is an offset for each of these indices, and each end is of a bag that ends among them.
            unsafe {
                list.sum_at_once(
                    (end - first, weights),
                    #[inline(always)]
                    |offsets| {
                        let positions = first..self.indices.len().min(first + offsets.len());
                        // Vectors multiply 32 bits far sooner than 64.
                        let (each, offsets) = (positions.clone(), offsets.iter_mut());
                        if has_short_factors {
                            let times =
                                |index: i64| index as u32 as usize * row_bytes as u32 as usize;
                            self.indices
                                .zip(each, offsets, |index, offset| _ = offset.write(times(index)));
                        } else {
                            self.indices.zip(each, offsets, |index, offset| {
                                _ = offset.write(index as usize * row_bytes)
                            });
                        }
                        positions.len()
                    },
                    #[inline(always)]
                    |list, terms| {
                        starts.zip(ends, list.iter_mut(), |end, to| {
                            _ = to.write(terms.wrapping_add(end as usize - first))
                        });
                        (closed, is_open)
                    },
                );
            }
            (first, bags.start) = (end, bags.start + closed);
        }
    }
}
