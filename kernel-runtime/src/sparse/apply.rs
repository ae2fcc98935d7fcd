//! Drives a rule's routine over the rows of a call.
//!
//! Plain indices on one thread go to the routine as they are, or sorted. Anything else is first
//! spelled out as [`Term`]s. Each thread takes the terms of the rows that it owns, in their order,
//! so the result is that of one thread.

use std::ops::Range;
use std::slice;
use std::sync::{Mutex, PoisonError};

use super::bind::{Argument, bind};
use super::owners::Owners;
use super::routine::{Pair, Routine, RowArgs, Slot, each_row};
use super::rows::{Integers, Request, RowIndex, Rows};
use super::table::RuleTable;
use super::terms::{Sums, Term};
use super::{huge, nearby};
use crate::pool::{Buffer, room_for};
use crate::rows::{Role, RowFunction, RowParameter};
use crate::{Error, threads};

/// Weighted and summed batch rows are made this many elements at a time, to stay in L1.
const STAGED_ELEMENTS: usize = 2048;

/// Runs the selected variant.
#[inline]
pub fn apply_rule<I: RowIndex>(
    table: &RuleTable,
    rows: Rows<I>,
    arguments: &[Argument],
) -> Result<(), Error> {
    let is_large = arguments.iter().any(|argument| argument.large_table().is_some());
    let routine = table.routine(rows.request.width, is_large);
    // Lanes past the end of a row divide zeros, and the refined root of a zero is first a NaN.
    threads::ignoring_invalid(|| {
        // SAFETY: the routine can run, and serves this width.
        unsafe { apply(table, routine, &rows.request, arguments) }
    })
}

/// Runs the function as it was written.
pub fn apply_reference<I: RowIndex>(
    table: &RuleTable,
    rows: Rows<I>,
    arguments: &[Argument],
) -> Result<(), Error> {
    // SAFETY: the reference runs anywhere, at any width.
    unsafe { apply(table, table.function.reference, &rows.request, arguments) }
}

/// Far enough ahead to cover the latency of memory, and near enough to stay in cache.
#[inline]
pub(super) fn default_distance(row_bytes: usize) -> usize {
    (4096 / row_bytes.max(1)).clamp(4, 16)
}

/// # Safety
///
/// `routine` must be one of the rule's that this CPU can run, and that serves the request's width.
#[inline]
pub(super) unsafe fn apply(
    table: &RuleTable,
    routine: Routine,
    request: &Request,
    arguments: &[Argument],
) -> Result<(), Error> {
    let is_on_small_pages = |start| !huge::is_likely_at(start);
    let misses_tlb = request.indices.len() >= nearby::FEWEST_INDICES
        && arguments.iter().filter_map(Argument::large_table).any(is_on_small_pages);
    let rule = &table.function;
    let args = bind(rule.parameters, request, arguments)?;
    rule.check_width(table.name(), request.width)?;
    let (rows, count, threads) = (args.rows, request.indices.len(), request.thread_count());
    let distance = request.prefetch.or(table.prefetch);
    let distance = distance.unwrap_or_else(|| default_distance(args.row_bytes));
    let copies_bytes =
        if count == 0 { 0 } else { rule.exchanged.len().saturating_mul(args.row_bytes) };
    let copies = Buffer::take(copies_bytes.saturating_mul(threads))?;
    let mut call = Call { rule, routine, args, distance, copies: copies.as_ptr() };

    let is_staged = request.weights.is_some() || request.mean || request.coalesce;
    if threads == 1 && !is_staged && request.offsets.is_none() && request.padding.is_none() {
        if misses_tlb && let Some(at_once) = nearby::indices_at_once(args.stride) {
            let end = request.valid_prefix(rows);
            // SAFETY: these indices are in the table, and `bind` found a row of the batch for each.
            unsafe {
                match request.indices {
                    Integers::Narrow(list) => call.run_sorted(&list[..end], at_once)?,
                    Integers::Wide(list) => call.run_sorted(&list[..end], at_once)?,
                }
            }
            return request.outcome(end, rows);
        }
        // SAFETY: `bind` found a row of the batch for each index.
        let done = unsafe {
            match request.indices {
                Integers::Narrow(list) => call.run(list, 0..count),
                Integers::Wide(list) => call.run(list, 0..count),
            }
        };
        return request.outcome(done, rows);
    }

    let is_batch = |&(at, _): &(usize, _)| is_staged && rule.parameters[at].role == Role::Batch;
    let batches = arguments
        .iter()
        .enumerate()
        .filter(is_batch)
        .map(|(at, argument)| (at, argument.batch().expect("`bind` checked its type")));
    let (end, owners) = (request.valid_prefix(rows), Owners::new(rule, request.width, threads));
    // Memory is found before any row changes, so that a refusal loses nothing.
    let mut shares = room_for(threads)?;
    for terms in owners.counts(request, end)? {
        let staging = is_staged.then(|| Staging::new(terms, request.width, batches.clone()));
        // `Owners::collect` writes each term before it knows whether to keep it.
        shares.push(Mutex::new((room_for(terms + 1)?, staging.transpose()?)));
    }
    threads::run(threads, threads, &|thread| {
        let mut share = shares[thread].lock().unwrap_or_else(PoisonError::into_inner);
        let (mut call, (terms, staging)) = (call.clone(), &mut *share);
        call.copies = call.copies.wrapping_add(thread * copies_bytes);
        owners.collect(thread, request, end, terms);
        // SAFETY: the terms are of the request that was bound, and no other thread has their rows.
        unsafe {
            match staging {
                Some(staging) => call.run_staged(terms, request.coalesce, staging),
                None => _ = call.run(terms, 0..terms.len()),
            }
        }
    });
    request.outcome(end, rows)
}

/// Where one thread makes weighted and summed copies of its batch rows, a few at a time.
struct Staging<'a> {
    rows_at_once: usize,
    /// Each batch, with its position among the parameters and its stage.
    batches: Vec<(usize, &'a [f32], Vec<f32>)>,
    /// As in [`Sums`].
    bounds: Vec<usize>,
    /// One for each group of terms, with the offset of its row in a stage.
    groups: Vec<Term>,
}

impl<'a> Staging<'a> {
    #[inline]
    fn new(
        terms: usize,
        width: usize,
        sources: impl Iterator<Item = (usize, &'a [f32])> + Clone,
    ) -> Result<Self, Error> {
        let rows_at_once = (STAGED_ELEMENTS / width).max(1).min(terms);
        let mut batches = room_for(sources.clone().count())?;
        for (at, source) in sources {
            let mut stage = room_for(rows_at_once * width)?;
            stage.resize(rows_at_once * width, 0.0);
            batches.push((at, source, stage));
        }
        Ok(Self { rows_at_once, batches, bounds: room_for(terms + 1)?, groups: room_for(terms)? })
    }
}

/// A routine with its arguments.
#[derive(Clone)]
struct Call<'a> {
    rule: &'a RowFunction,
    routine: Routine,
    args: RowArgs,
    distance: usize,
    /// Room, which no other thread has, for a row of `f32` for each of the rule's exchanged copies.
    copies: *mut u8,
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
    unsafe fn run<T>(&mut self, list: &[T], range: Range<usize>) -> usize {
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
    unsafe fn run_sorted<I: Copy + Into<i64>>(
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

    /// Applies the rule to weighted copies of the batch rows: one for each term or, to
    /// `coalesce`, the sum for each run of terms with one index.
    ///
    /// # Safety
    ///
    /// `staging` must have all of the rule's batches. No other thread may use the rows of the
    /// tables that the terms name.
    #[inline]
    unsafe fn run_staged(&mut self, terms: &mut [Term], coalesce: bool, staging: &mut Staging) {
        let Staging { rows_at_once, batches, bounds, groups } = staging;
        if coalesce {
            // A stable sort would allocate.
            terms.sort_unstable_by_key(|term| (term.pair.index, term.position));
        }
        let (width, distance) = (self.args.width, self.distance);
        let mut offsets =
            (0..*rows_at_once).map(|row| row.wrapping_mul(self.args.row_bytes)).cycle();
        bounds.push(0);
        for group in terms.chunk_by(|one, next| coalesce && one.pair.index == next.pair.index) {
            bounds.push(bounds[groups.len()] + group.len());
            groups.push(group[0].at(offsets.next().unwrap_or(0)));
        }

        for first in (0..groups.len()).step_by((*rows_at_once).max(1)) {
            let staged = first..groups.len().min(first + *rows_at_once);
            for (at, source, stage) in batches.iter_mut() {
                let bounds = &bounds[staged.start..=staged.end];
                Sums { source, width, terms, bounds, distance }.write(stage, width);
                self.args.slots[*at] = Slot { start: stage.as_mut_ptr().cast() };
            }
            // SAFETY: every batch is now a stage, which has a row at each of these offsets.
            unsafe { self.run(groups, staged) };
        }
    }
}
