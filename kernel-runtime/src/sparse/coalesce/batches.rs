//! A call's batches, and how their rows are weighted and added to a sum.

use std::ptr;

use crate::Error;
use crate::pool::room_for;
use crate::rows::RowFunction;
use crate::sparse::bind::Argument;
use crate::sparse::request::Request;
use crate::sparse::routine::{RowArgs, Slot};
use crate::sparse::stage::batches;

pub struct Batches<'a> {
    pub request: &'a Request<'a>,
    rule: &'a RowFunction,
    /// The exposed address of each of the first `count`.
    starts: [usize; RowArgs::SLOTS],
    count: usize,
    /// What the mean multiplies by in each bag, where that takes counting.
    shares: Vec<f32>,
}

impl<'a> Batches<'a> {
    #[inline]
    pub fn new(
        rule: &'a RowFunction,
        arguments: &'a [Argument],
        request: &'a Request,
    ) -> Result<Self, Error> {
        let (mut starts, mut count) = ([0; _], 0);
        for at in batches(rule) {
            let batch = arguments[at].batch().expect("`bind` checked its type");
            (starts[count], count) = (batch.as_ptr().expose_provenance(), count + 1);
        }
        let is_counted = request.mean && request.padding.is_some() && request.offsets.is_some();
        let counted = if is_counted { request.batch_rows() } else { 0 };
        let mut shares = room_for(counted)?;
        shares.extend((0..counted).map(|bag| request.share(bag)));
        Ok(Self { request, rule, starts, count, shares })
    }

    /// A sum has a row for each batch, one after another.
    #[inline]
    pub fn sum_bytes(&self) -> usize {
        self.request.width.saturating_mul(self.count * size_of::<f32>())
    }

    /// Has a routine take the offset of a run for the address of a sum.
    #[inline]
    pub fn redirect(&self, args: &mut RowArgs) {
        for (nth, at) in batches(self.rule).enumerate() {
            args.slots[at] = Slot { start: ptr::without_provenance_mut(nth * args.row_bytes) };
        }
    }

    /// The address of the only batch, if a row of it can stand for a sum.
    #[inline]
    pub fn plain(&self) -> Option<usize> {
        (self.count == 1 && !self.request.is_weighted()).then_some(self.starts[0])
    }

    /// Adds the weighted rows of the index at this position, which is in this bag, to a sum.
    ///
    /// # Safety
    ///
    /// The bag is a row of the batches. `to` and `sum` are as for [`add_row`], with a row for each batch.
    #[inline(always)]
    pub unsafe fn add(&self, to: usize, sum: usize, [position, bag]: [usize; 2]) {
        let (request, width) = (self.request, self.request.width);
        let share = self.shares.get(bag).copied().unwrap_or_else(|| request.share(bag));
        let weight = request.weight(position, share);
        for (nth, start) in self.starts[..self.count].iter().enumerate() {
            let (offset, row) =
                (nth * width * size_of::<f32>(), start + bag * request.stride_bytes());
            // SAFETY: each has such a row.
            unsafe { add_row(to + offset, [sum + offset, row], width, |x| weight * x) };
        }
    }
}

/// Writes `sum + weigh(row)`.
///
/// # Safety
///
/// Each is the exposed address of `width` floats. Nothing else is using those at `to`, which may be the sum's.
#[inline(always)]
pub unsafe fn add_row(to: usize, [sum, row]: [usize; 2], width: usize, weigh: impl Fn(f32) -> f32) {
    let (rows, mut done) = ([to, sum, row].map(ptr::with_exposed_provenance_mut), 0);
    // SAFETY: each call stays within the width.
    unsafe {
        while done + 16 <= width {
            add_columns::<16>(rows, &mut done, &weigh);
            // Otherwise rustc vectorises this loop a second time, with gathers.
            std::hint::black_box(());
        }
        if done < width {
            if width & 8 != 0 {
                add_columns::<8>(rows, &mut done, &weigh);
            }
            if width & 4 != 0 {
                add_columns::<4>(rows, &mut done, &weigh);
            }
            if width & 2 != 0 {
                add_columns::<2>(rows, &mut done, &weigh);
            }
            if width & 1 != 0 {
                add_columns::<1>(rows, &mut done, &weigh);
            }
        }
    }
}

/// # Safety
///
/// As for [`add_row`], whose rows have `N` more columns than are `done`.
#[inline(always)]
unsafe fn add_columns<const N: usize>(
    [to, sum, row]: [*mut f32; 3],
    done: &mut usize,
    weigh: impl Fn(f32) -> f32,
) {
    let columns = |row: *mut f32| row.wrapping_add(*done).cast::<[f32; N]>();
    // SAFETY: an array is aligned as its elements are.
    unsafe {
        let (mut sum, row) = (columns(sum).read(), columns(row).read());
        for column in 0..N {
            sum[column] += weigh(row[column]);
        }
        columns(to).write(sum);
    }
    *done += N;
}
