//! Sums the batch's rows for each distinct index, and applies the rule once to each sum.
//!
//! It is a hash aggregation. Indices come a `block` at a time, `groups` numbers the distinct ones, and `sums` adds each
//! one's rows of the `batches` to those of its group. A thread holds a bounded number of groups, so a batch that may
//! have more is first dealt by `hash` into `partitions`, which are aggregated one by one.
//!
//! The rows of a group are added in the order of the batch, so no result depends on a hash or on the threads.

mod batches;
mod block;
mod groups;
mod hash;
mod partitions;
mod sums;

use self::batches::Batches;
use self::block::Block;
use self::groups::Groups;
use self::partitions::Partitions;
pub(super) use self::sums::GroupLists;
use self::sums::Sums;
use super::bind::Argument;
use super::filter::{Filter, Owners};
use super::request::Request;
use super::routine::RowArgs;
use crate::Error;
use crate::grid::chunks;
use crate::pool::PAGE;
use crate::rows::RowFunction;
use crate::scratch::{Scratch, total_bytes};
use crate::tuning::tuning;

/// Neighbouring rows are dealt to partitions in runs, so that each needs only some of the page tables. With this many
/// runs in each, they are still about as full as one another.
const RUNS_IN_A_PARTITION: usize = 32;

/// What the threads of a call share.
pub(super) struct Aggregation<'a> {
    batches: Batches<'a>,
    /// The indices before this position are padding, or else below `rows`.
    end: usize,
    rows: usize,
    /// The most groups that a thread holds.
    capacity: usize,
    /// `None` if every group that there may be has room.
    partitions: Option<Partitions>,
}

impl<'a> Aggregation<'a> {
    /// Neither `end` nor `rows` is zero.
    #[inline]
    pub fn new(
        (rule, arguments): (&'a RowFunction, &'a [Argument<'a>]),
        request: &'a Request,
        [end, rows]: [usize; 2],
        threads: usize,
    ) -> Result<Self, Error> {
        let (batches, distinct) = (Batches::new(rule, arguments, request)?, end.min(rows));
        let bytes_each = Sums::bytes_each(&batches).saturating_add(Groups::BYTES_EACH);
        // The sum of no rows takes room too, and so does aligning the lists.
        let fitting =
            (tuning().sparse.coalesced_bytes.saturating_sub(PAGE) / bytes_each).saturating_sub(1);
        let capacity = fitting.clamp(1, Groups::MOST.min(distinct));
        let partitions = (distinct > capacity).then(|| {
            // A partition is left some room, since a hash does not deal evenly.
            let count = distinct.div_ceil(capacity - capacity / 8).next_multiple_of(threads);
            let shift = (capacity / RUNS_IN_A_PARTITION).checked_ilog2().unwrap_or(0);
            Partitions::new(request, end, count, shift.max(Owners::shift(rule, request)))
        });
        Ok(Self { batches, end, rows, capacity, partitions: partitions.transpose()? })
    }

    /// The room that each thread needs.
    #[inline]
    pub fn bytes(&self) -> usize {
        total_bytes(self.regions())
    }

    #[inline]
    fn regions(&self) -> [usize; 2] {
        [Groups::bytes(self.capacity, self.rows), Sums::bytes(&self.batches, self.capacity)]
    }

    /// Has a routine find its rows of the batches by the addresses that [`each_sum`](Self::each_sum) gives.
    #[inline]
    pub fn redirect(&self, args: &mut RowArgs) {
        self.batches.redirect(args);
    }

    /// Makes the sums of one thread among so many, and visits them some groups at a time. No index comes twice, on
    /// this thread or another.
    ///
    /// # Safety
    ///
    /// The request was bound. No other thread has the room or this number, and their filters keep other rows.
    #[inline(never)] // Other calls need not have room for a block on their stack.
    pub unsafe fn each_sum(
        &self,
        (filter, [thread, threads]): (Filter, [usize; 2]),
        room: Scratch,
        mut visit: impl FnMut(GroupLists),
    ) {
        let ([groups, sums], request) = (room.regions(self.regions()), self.batches.request);
        let block = &mut Block::new();
        // SAFETY: this thread has the room and these partitions. `bind` found each bag in the batches, the
        // indices that are read are in the table, and the capacity is at most `Groups::MOST`.
        unsafe {
            let sums =
                &mut Sums::new(&self.batches, sums, self.capacity, self.partitions.is_some());
            let groups = &mut Groups::new(groups, self.capacity, self.rows);
            let Some(partitions) = &self.partitions else {
                block.read_each(request, self.end, filter, |block| {
                    sums.add(block, &groups.add(block))
                });
                return visit(sums.of(groups.indices()));
            };
            for partition in (thread..partitions.count()).step_by(threads) {
                let mut entries = partitions.entries(partition);
                // Those that find no room for their group move to the front, for another round.
                while !entries.is_empty() {
                    let mut left = 0;
                    for some in chunks(&(0..entries.len()), Block::LEN) {
                        partitions.read(request, &entries[some.clone()], block);
                        let grouped = groups.add(block);
                        sums.add(block, &grouped);
                        for &at in grouped.left {
                            (entries[left], left) =
                                (entries[some.start + usize::from(at)], left + 1);
                        }
                    }
                    visit(sums.of(groups.indices()));
                    groups.clear();
                    entries = &mut entries[..left];
                }
            }
        }
    }
}
