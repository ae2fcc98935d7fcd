//! Runs a rule's routine on a list of indices, or of anything that starts with one.

use std::ops::Range;
use std::slice;

use super::nearby;
use super::routine::{Pair, Routine, RowArgs, Slot, each_row};
use crate::Error;
use crate::pool::Buffer;
use crate::rows::{Role, RowFunction, RowParameter};

/// A routine with its arguments.
#[derive(Clone)]
pub(super) struct Call<'a> {
    pub rule: &'a RowFunction,
    pub routine: Routine,
    pub args: RowArgs,
    pub distance: usize,
    /// Room, which no other thread has, for a row of `f32` for each of the rule's exchanged copies.
    pub copies: *mut u8,
}

// SAFETY: sharing it only lets threads copy it. To run it is unsafe.
unsafe impl Sync for Call<'_> {}

impl Call<'_> {
    /// Applies the rule for `list[range]`, and returns the position at which it stopped.
    ///
    /// # Safety
    ///
    /// `T` must be an item type of [`RowArgs`]. The batch must have each item's row, and no other
    /// thread may use the rows of the tables that the items name.
    #[inline]
    pub unsafe fn run<T>(&mut self, list: &[T], range: Range<usize>) -> usize {
        // The last items have nothing ahead of them, so they name their own rows to prefetch.
        let split = list.len().saturating_sub(self.distance).clamp(range.start, range.end);
        for (part, distance) in [(range.start..split, self.distance), (split..range.end, 0)] {
            if part.is_empty() {
                continue;
            }
            let args = &mut self.args;
            let item = |position| list.as_ptr().wrapping_add(position).cast::<u8>();
            (args.cursor, args.end) = (item(part.start), item(part.end));
            (args.step, args.ahead) = (size_of::<T>(), distance * size_of::<T>());
            args.offset = part.start.wrapping_mul(args.stride);
            // SAFETY: the list has items up to `ahead` past the end. The caller vouches for the rest.
            unsafe {
                match self.rule.exchanged {
                    [] => (self.routine)((&raw mut *args).cast()),
                    _ => self.run_exchanging(),
                }
            }
            if self.args.cursor != self.args.end {
                return (self.args.cursor.addr() - list.as_ptr().addr()) / size_of::<T>();
            }
        }
        range.end
    }

    /// As the routine, but a row at a time, since each needs its copies made first.
    ///
    /// # Safety
    ///
    /// The arguments meet the routine's contract, but for those copies.
    #[inline]
    unsafe fn run_exchanging(&mut self) {
        let Self { rule, routine, copies, .. } = *self;
        // SAFETY: the row is in the tables and the batch, and each copy has room for it. The slot of
        // a copy is such that the routine finds it at this index.
        unsafe {
            each_row((&raw mut self.args).cast(), |row| {
                let (end, width) = (row.args.cursor.wrapping_add(row.args.step), row.width());
                let mut args = RowArgs { end, offset: row.offset, ..*row.args };
                for (at, copy) in rule.exchanged.iter().enumerate() {
                    let RowParameter { role, ty, .. } = rule.parameters[copy.source];
                    let (in_table, to) =
                        (row.index * width * ty.bytes(), copies.add(at * args.row_bytes));
                    let offset = if role == Role::Batch { row.offset } else { in_table };
                    copy.copy(ty, row.start::<u8>(copy.source).add(offset), to, width);
                    args.slots[rule.parameters.len() + at] =
                        Slot { start: to.wrapping_sub(in_table) };
                }
                routine((&raw mut args).cast());
            });
        }
    }

    /// As [`run`](Self::run) on all of `indices`, which are in the table, sorted so many at once.
    pub unsafe fn run_sorted<I: Copy + Into<i64>>(
        &mut self,
        indices: &[I],
        at_once: usize,
    ) -> Result<(), Error> {
        let buffer = Buffer::take(at_once * size_of::<Pair>())?;
        // SAFETY: the buffer is aligned to a page, and this large.
        let room = unsafe { slice::from_raw_parts_mut(buffer.as_ptr().cast(), at_once) };
        for first in (0..indices.len()).step_by(at_once) {
            let part = (indices, first..indices.len().min(first + at_once));
            let pairs = nearby::sort(part, self.args.rows, self.args.stride, room);
            // SAFETY: sorting only reorders the pairs, and no other thread has their rows.
            unsafe { self.run(pairs, 0..pairs.len()) };
        }
        Ok(())
    }
}
