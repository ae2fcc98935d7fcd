//! Drives a rule's routine over the rows of a call.
//!
//! Plain indices on one thread go to the routine as they are. Anything else is first spelled out
//! as [`Term`]s. Each thread takes the terms of the rows that it owns, in their order, so the
//! result is that of one thread.

use std::ops::Range;

use super::bind::{Argument, bind};
use super::routine::{Routine, RowArgs, Slot};
use super::rows::{Integers, Request, RowIndex, Rows};
use super::table::{Role, Rule, RuleTable};
use super::terms::{Sums, Term};
use crate::{Error, threads};

/// Weighted and summed batch rows are made this many elements at a time, to stay in L1.
const STAGED_ELEMENTS: usize = 2048;
/// The per-row entries that share a cache line.
const ENTRIES_PER_LINE: usize = 16;

/// Runs the selected variant.
#[inline]
pub fn apply_rule<I: RowIndex>(
    table: &RuleTable,
    rows: Rows<I>,
    arguments: &mut [Argument],
) -> Result<(), Error> {
    let routine = table.selected().routine(rows.request.width);
    // SAFETY: the selected variant can run, and the routine serves this width.
    unsafe { apply(&table.rule, routine, &rows.request, arguments) }
}

/// Runs the function as it was written.
pub fn apply_reference<I: RowIndex>(
    table: &RuleTable,
    rows: Rows<I>,
    arguments: &mut [Argument],
) -> Result<(), Error> {
    // SAFETY: the reference runs anywhere, at any width.
    unsafe { apply(&table.rule, table.rule.reference, &rows.request, arguments) }
}

/// Far enough ahead to cover the latency of memory, and near enough to stay in cache.
pub(super) fn default_distance(row_bytes: usize) -> usize {
    (4096 / row_bytes.max(1)).clamp(8, 16)
}

/// # Safety
///
/// `routine` must be one of the rule's that this CPU can run, and that serves the request's width.
pub(super) unsafe fn apply(
    rule: &Rule,
    routine: Routine,
    request: &Request,
    arguments: &mut [Argument],
) -> Result<(), Error> {
    let args = bind(rule.parameters, request, arguments)?;
    let (rows, count, threads) = (args.rows, request.indices.len(), request.thread_count());
    let distance = request.prefetch.or(rule.prefetch);
    let distance = distance.unwrap_or_else(|| default_distance(args.row_bytes));
    let mut call = Call { routine, args, distance };

    let is_staged = request.weights.is_some() || request.mean || request.coalesce;
    if threads == 1 && !is_staged && request.offsets.is_none() && request.padding.is_none() {
        // SAFETY: `bind` found a row of the batch for each index.
        let done = unsafe {
            match request.indices {
                Integers::Narrow(list) => call.run(list, 0..count),
                Integers::Wide(list) => call.run(list, 0..count),
            }
        };
        return request.outcome(done, rows);
    }

    let is_batch = |&(at, _): &(usize, _)| rule.parameters[at].role == Role::Batch;
    let batches = arguments.iter().enumerate().filter(is_batch).map(|(at, batch)| match batch {
        Argument::Singles(batch) => (at, *batch),
        _ => unreachable!("`bind` checked the type of each argument"),
    });
    let batches: Vec<(usize, &[f32])> = if is_staged { batches.collect() } else { Vec::new() };
    let (end, owners) = (request.valid_prefix(rows), Owners::new(rule, request.width, threads));
    threads::run(threads, threads, &|thread| {
        let (mut call, mut terms) = (call.clone(), owners.terms(thread, request, end));
        if request.coalesce {
            terms.sort_by_key(|term| term.index);
        }
        // SAFETY: the terms are of the request that was bound, and no other thread has their rows.
        unsafe {
            if is_staged {
                call.run_staged(&terms, request.coalesce, &batches);
            } else {
                call.run(&terms, 0..terms.len());
            }
        }
    });
    request.outcome(end, rows)
}

/// Deals the rows of the tables out to threads.
struct Owners {
    threads: usize,
    /// Rows that would share a cache line are dealt together, `1 << shift` at a time.
    shift: u32,
}

impl Owners {
    fn new(rule: &Rule, width: usize, threads: usize) -> Self {
        let writes_entries = rule.parameters.iter().any(|p| p.role == Role::Entry && p.is_mutable);
        let narrowest = if writes_entries { 1 } else { width };
        Self { threads, shift: ENTRIES_PER_LINE.div_ceil(narrowest).next_power_of_two().ilog2() }
    }

    /// Fibonacci hashing, so that no stride in the indices favours one thread.
    #[inline]
    fn of(&self, index: i64) -> usize {
        let hash = (index as u64 >> self.shift).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        ((hash * self.threads as u64) >> 32) as usize
    }

    /// The terms before position `end` that belong to `thread`.
    fn terms(&self, thread: usize, request: &Request, end: usize) -> Vec<Term> {
        let mut terms = Vec::with_capacity(end / self.threads + end / 16 + 1);
        let stride = request.stride().wrapping_mul(size_of::<f32>());
        for row in 0..request.batch_rows() {
            request.each_term(row, end, |index, weight| {
                // A branch on the owner would be mispredicted half the time.
                terms.push(Term { index, offset: row.wrapping_mul(stride), weight });
                terms.truncate(terms.len() - usize::from(self.of(index) != thread));
            });
        }
        terms
    }
}

/// A routine with its arguments.
#[derive(Clone)]
struct Call {
    routine: Routine,
    args: RowArgs,
    distance: usize,
}

// SAFETY: sharing it only lets threads copy it. To run it is unsafe.
unsafe impl Sync for Call {}

impl Call {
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
            unsafe { (self.routine)((&raw mut *args).cast()) };
            if args.cursor != args.end {
                return (args.cursor.addr() - list.as_ptr().addr()) / size_of::<T>();
            }
        }
        range.end
    }

    /// Applies the rule to weighted copies of the batch rows: one for each term or, to
    /// `coalesce`, the sum for each run of terms with one index.
    ///
    /// # Safety
    ///
    /// `batches` must be all of the rule's, with their positions. No other thread may use the
    /// rows of the tables that the terms name.
    unsafe fn run_staged(&mut self, terms: &[Term], coalesce: bool, batches: &[(usize, &[f32])]) {
        let (width, distance) = (self.args.width, self.distance);
        let at_once = (STAGED_ELEMENTS / width).max(1).min(terms.len());
        let (mut bounds, mut staged) = (vec![0], Vec::with_capacity(terms.len()));
        let mut offsets = (0..at_once).map(|row| row.wrapping_mul(self.args.row_bytes)).cycle();
        for group in terms.chunk_by(|first, next| coalesce && first.index == next.index) {
            bounds.push(bounds[staged.len()] + group.len());
            staged.push(Term { offset: offsets.next().unwrap_or(0), ..group[0] });
        }

        let mut stages: Vec<_> = batches.iter().map(|_| vec![0.0; at_once * width]).collect();
        for first in (0..staged.len()).step_by(at_once.max(1)) {
            let groups = first..staged.len().min(first + at_once);
            for (&(at, source), stage) in batches.iter().zip(&mut stages) {
                let bounds = &bounds[groups.start..=groups.end];
                Sums { source, width, terms, bounds, distance }.write(stage, width);
                self.args.slots[at] = Slot { start: stage.as_mut_ptr().cast() };
            }
            // SAFETY: every batch is now a stage, which has a row at each of these offsets.
            unsafe { self.run(&staged, groups) };
        }
    }
}
