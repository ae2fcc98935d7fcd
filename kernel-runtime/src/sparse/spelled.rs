//! Applies a rule to indices that have bags, weights, padding, duplicates to sum, or several threads.
//!
//! Each thread goes through all the indices, and lists as [`Term`]s those of the rows that it owns. It applies them
//! in order, a few hundred at a time. So the result is that of one thread, and the memory does not grow.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use super::bind::Argument;
use super::call::Call;
use super::duplicates::Duplicates;
use super::owners::Owners;
use super::request::Request;
use super::routine::Slot;
use super::terms::Term;
use crate::grid::chunks;
use crate::lookup::{Bags, Source, plain_f32};
use crate::pool::Buffer;
use crate::rows::Role;
use crate::rows::stochastic::mix;
use crate::scratch::{Scratch, total_bytes};
use crate::{Error, threads};

/// The terms that a thread lists at a time.
const LISTED: usize = 1024;
/// Weighted and summed batch rows are made this many elements at a time, to stay in L1.
const STAGED_ELEMENTS: usize = 2048;

/// One thread's part of a call.
struct Share<'a> {
    call: Call<'a>,
    request: &'a Request<'a>,
    arguments: &'a [Argument<'a>],
    duplicates: Option<&'a Duplicates>,
    /// Room for so many rows of each batch.
    stages: Scratch<'a>,
    staged_rows: usize,
}

/// Returns the position of the first index outside the table, or else the number of indices.
///
/// # Safety
///
/// The call was bound for this request and these arguments, and has room for the copies of so many threads.
#[inline]
pub unsafe fn run(
    call: &Call,
    request: &Request,
    arguments: &[Argument],
    threads: usize,
) -> Result<usize, Error> {
    let (rule, row_bytes) = (call.rule, call.args.row_bytes);
    let (end, owners) = (request.valid_prefix(call.args.rows), Owners::new(rule, request, threads));
    if end == 0 {
        return Ok(0);
    }
    // Memory is found before any row changes, so that a refusal loses nothing.
    let duplicates =
        request.coalesce.then(|| Duplicates::find(request, end, call.args.rows)).transpose()?;
    let batches =
        rule.parameters.iter().filter(|it| it.role == Role::Batch && request.is_staged()).count();
    let staged_rows = (STAGED_ELEMENTS / request.width).max(1);
    let regions = [LISTED * size_of::<Term>(), (batches * staged_rows).saturating_mul(row_bytes)];
    let bytes = total_bytes(regions);
    let buffer = Buffer::take(bytes.saturating_mul(threads))?;
    threads::run(threads, threads, &|thread| {
        let [terms, stages] = Scratch::of(&buffer).part(thread * bytes, bytes).regions(regions);
        let mut call = call.clone();
        call.copies = call.copies.wrapping_add(thread * rule.exchanged.len() * row_bytes);
        call.distance = call.distance.min(LISTED / 4);
        let mut share = Share {
            call,
            request,
            arguments,
            duplicates: duplicates.as_ref(),
            stages,
            staged_rows,
        };
        // SAFETY: no other thread has this scratch, or the rows that this one owns.
        unsafe {
            share.run(terms.slice(LISTED), end, |index| threads == 1 || owners.of(index) == thread)
        };
    });
    Ok(end)
}

impl Share<'_> {
    /// # Safety
    ///
    /// The indices before `end` are in the table, and no other thread has the rows that this one `owns`.
    #[inline]
    unsafe fn run(
        &mut self,
        room: &mut [MaybeUninit<Term>],
        end: usize,
        owns: impl Fn(i64) -> bool,
    ) {
        let (request, duplicates, stride) = (*self.request, self.duplicates, self.call.args.stride);
        let mut listed = 0;
        for row in 0..request.batch_rows() {
            request.each_term(row, end, |mut term| {
                term.pair.offset = row.wrapping_mul(stride);
                // A branch on the owner would be mispredicted half the time.
                room[listed].write(term);
                listed += usize::from(
                    owns(term.pair.index) & duplicates.is_none_or(|it| it.is_first(term.position)),
                );
                if listed == LISTED {
                    // The last few stay, so that their rows can be prefetched.
                    listed = self.call.distance;
                    // SAFETY: the room is full of this thread's terms.
                    unsafe { self.apply(room, LISTED - listed) };
                    room.copy_within(LISTED - listed.., 0);
                }
            });
        }
        // SAFETY: so much of the room has this thread's terms.
        unsafe { self.apply(&mut room[..listed], listed) };
    }

    /// Applies the first `count` of the terms.
    ///
    /// # Safety
    ///
    /// The terms are initialised, and are of rows that are in the table and that no other thread has.
    #[inline]
    unsafe fn apply(&mut self, terms: &mut [MaybeUninit<Term>], count: usize) {
        // SAFETY: they are initialised.
        let terms: &mut [Term] =
            unsafe { slice::from_raw_parts_mut(terms.as_mut_ptr().cast(), terms.len()) };
        if let Some(seed) = self.request.seed.map(|seed| mix(seed, 0)) {
            terms[..count]
                .iter_mut()
                .for_each(|term| term.noise = mix(seed, term.position as u64) as u32);
        }
        let is_staged = self.request.is_staged();
        for part in chunks(&(0..count), if is_staged { self.staged_rows } else { LISTED }) {
            // SAFETY: each term's offset is that of its row in every batch, or else in every stage.
            unsafe {
                if is_staged {
                    self.stage(terms, part.clone());
                }
                self.call.run(terms, part);
            }
        }
    }

    /// Gives the call, in place of each batch, the weighted sums of these terms' rows.
    ///
    /// # Safety
    ///
    /// The terms have the offsets of their rows in the batches, and are no more than a stage holds.
    #[inline]
    unsafe fn stage(&mut self, terms: &mut [Term], part: Range<usize>) {
        let (request, terms, args) = (self.request, &mut terms[part], &mut self.call.args);
        let (stride, stage_bytes) = (args.stride, self.staged_rows.saturating_mul(args.row_bytes));
        let batches =
            self.call.rule.parameters.iter().enumerate().filter(|it| it.1.role == Role::Batch);
        for (nth, (at, _)) in batches.enumerate() {
            let table = plain_f32(self.arguments[at].batch().expect("`bind` checked its type"));
            let (source, start) = (
                Source::new(table, [request.width, 1], request.prefetch),
                self.stages.part(nth * stage_bytes, stage_bytes).start(stage_bytes),
            );
            // SAFETY: `bind` found each of these rows in the batch, and the stage has a row for each term.
            unsafe {
                Bags::sum(
                    source,
                    request.weights.is_some() || request.mean,
                    (start.cast(), request.width),
                    |list| {
                        for term in &*terms {
                            list.push(term.pair.offset, term.weight);
                            if let Some(duplicates) = self.duplicates {
                                duplicates.each_later(request, term.position, |row, weight| {
                                    list.push(row * stride, weight)
                                });
                            }
                            list.end_bag();
                        }
                    },
                );
            }
            args.slots[at] = Slot { start };
        }
        terms
            .iter_mut()
            .enumerate()
            .for_each(|(row, term)| term.pair.offset = row.wrapping_mul(args.row_bytes));
    }
}
