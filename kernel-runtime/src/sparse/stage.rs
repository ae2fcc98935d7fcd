//! Gives a rule weighted copies of the batch's rows, in place of the rows themselves.

use super::bind::Argument;
use super::call::Call;
use super::list::Positions;
use super::request::Request;
use super::routine::{IndexRun, Slot};
use crate::lookup::{Bags, Source, plain_f32};
use crate::rows::{Role, RowFunction};
use crate::scratch::Scratch;

/// The copies are made this many elements at a time, to stay in L1.
const STAGED_ELEMENTS: usize = 2048;

/// One thread's room for some rows of each batch.
pub(super) struct Stage<'a> {
    request: &'a Request<'a>,
    arguments: &'a [Argument<'a>],
    room: Scratch<'a>,
    /// The last bag that was met, and its [share](Request::share), which may take counting.
    share: (usize, f32),
}

#[inline]
fn rows(request: &Request) -> usize {
    (STAGED_ELEMENTS / request.width).max(1)
}

/// The parameters that are batches.
#[inline]
pub(super) fn batches(rule: &RowFunction) -> impl Iterator<Item = usize> {
    (0..rule.parameters.len()).filter(|&at| rule.parameters[at].role == Role::Batch)
}

impl<'a> Stage<'a> {
    /// The room that it needs, if the request needs one.
    #[inline]
    pub fn bytes(rule: &RowFunction, request: &Request) -> usize {
        let batches = if request.is_staged() { batches(rule).count() } else { 0 };
        batches * rows(request) * request.width * size_of::<f32>()
    }

    /// `None` if the request needs none.
    #[inline]
    pub fn new(request: &'a Request, arguments: &'a [Argument], room: Scratch<'a>) -> Option<Self> {
        request.is_staged().then(|| Self { request, arguments, room, share: (0, request.share(0)) })
    }

    /// # Safety
    ///
    /// As for [`Call::run`], but that the offset of each run is the number of its row in the batches. `positions`
    /// are those of the indices, and no other thread has the room.
    #[inline]
    pub unsafe fn apply(
        &mut self,
        call: &mut Call,
        indices: *const u64,
        positions: Positions,
        runs: &mut [IndexRun],
    ) {
        let (request, row_bytes, mut first) = (self.request, call.args.row_bytes, 0);
        let bytes = rows(request) * row_bytes;
        for runs in runs.chunks_mut(rows(request)) {
            for (nth, at) in batches(call.rule).enumerate() {
                let batch = plain_f32(self.arguments[at].batch().expect("`bind` checked its type"));
                let source = Source::new(batch, [request.width, 1], request.prefetch);
                let start = self.room.part(nth * bytes, bytes).start(bytes);
                let list = |list: &mut Bags| self.list(runs, (positions, first), list);
                // SAFETY: `bind` found each of these rows in the batch, and the room has a row for each run.
                unsafe { Bags::sum(source, true, (start.cast(), request.width), list) };
                call.args.slots[at] = Slot { start };
            }
            let mut count = 0;
            for (row, run) in runs.iter_mut().enumerate() {
                (run.offset, count) = (row * row_bytes, count + run.count);
            }
            // SAFETY: each run now has the offset of its row in the room.
            unsafe { call.run(indices.add(first), runs) };
            first += count;
        }
    }

    /// A bag of one weighted row for each run. The first run starts with this one of the positions.
    #[inline(always)]
    fn list(
        &mut self,
        runs: &[IndexRun],
        (positions, mut at): (Positions, usize),
        list: &mut Bags,
    ) {
        let request = self.request;
        for &IndexRun { count, offset: bag, .. } in runs {
            if self.share.0 != bag {
                self.share = (bag, request.share(bag));
            }
            let weight = request.weight(positions.get(at), self.share.1);
            list.push(bag * request.stride_bytes(), weight);
            list.end_bag();
            at += count;
        }
    }
}
