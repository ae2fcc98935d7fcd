//! Runs a rule's routine on some runs of indices.

use super::routine::{IndexRun, Routine, RowArgs, Slot, each_row};
use crate::cpu;
use crate::rows::{Role, RowFunction, RowParameter};

/// A routine with its arguments.
#[derive(Clone)]
pub(super) struct Call<'a> {
    pub rule: &'a RowFunction,
    pub routine: Routine,
    pub args: RowArgs,
    /// Room, which no other thread has, for a row of `f32` for each of the rule's exchanged copies.
    pub copies: *mut u8,
    /// Whether [`walk_pages`](Self::walk_pages) pays.
    pub walks_first: bool,
}

// SAFETY: sharing it only lets threads copy it. To run it is unsafe.
unsafe impl Sync for Call<'_> {}

impl Call<'_> {
    /// Has the CPU look up the pages of these rows, many at a time.
    #[inline]
    pub fn walk_pages(&self, indices: &[u64]) {
        for (RowParameter { role, ty, .. }, slot) in
            self.rule.parameters.iter().zip(&self.args.slots)
        {
            let pitch = match role {
                Role::Table => ty.bytes() * self.args.width,
                Role::Entry => ty.bytes(),
                _ => continue,
            };
            // SAFETY: such a parameter is a slice.
            let start = unsafe { slot.start };
            indices
                .iter()
                .for_each(|&index| cpu::prefetch(start.wrapping_add(index as usize * pitch)));
        }
    }

    /// # Safety
    ///
    /// With these lists, the arguments meet the routine's contract, but for the exchanged copies. No other
    /// thread uses the rows of the tables that the indices name.
    #[inline]
    pub unsafe fn run(&mut self, indices: *const u64, runs: &mut [IndexRun]) {
        let runs = runs.as_mut_ptr_range();
        (self.args.indices, self.args.runs, self.args.end) = (indices, runs.start, runs.end);
        // SAFETY: the arguments are now complete.
        unsafe {
            match self.rule.exchanged {
                [] => (self.routine)((&raw mut self.args).cast()),
                _ => self.run_exchanging(),
            }
        }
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
                let (mut run, width) = (IndexRun::new(1, row.offset), row.width());
                let runs = &raw mut run;
                let mut args =
                    RowArgs { indices: row.item, runs, end: runs.add(1), offset: 0, ..*row.args };
                for (at, copy) in rule.exchanged.iter().enumerate() {
                    let RowParameter { role, ty, .. } = rule.parameters[copy.source];
                    let (in_table, to) =
                        (row.index * width * ty.bytes(), copies.add(at * args.row_bytes));
                    let from = match role {
                        Role::Batch => row.in_batch(copy.source),
                        _ => row.start::<u8>(copy.source).add(in_table),
                    };
                    copy.copy(ty, from, to, width);
                    args.slots[rule.parameters.len() + at] =
                        Slot { start: to.wrapping_sub(in_table) };
                }
                routine((&raw mut args).cast());
            });
        }
    }
}
