//! Drives a rule's routine over the rows of a call.
//!
//! Plain indices on one thread go to the routine as they are, or sorted. Anything else is [`spelled`] out.

use std::slice;

use super::bind::{Argument, bind};
use super::call::Call;
use super::indices::{AnyRowIndex, Integers};
use super::request::Request;
use super::routine::{Routine, Slot};
use super::rows::Rows;
use super::table::RuleTable;
use super::{huge, nearby, spelled};
use crate::pool::Buffer;
use crate::rows::stochastic::mix;
use crate::tuning::tuning;
use crate::{Error, threads};

/// Runs the selected variant.
#[inline]
pub fn apply_rule<I: AnyRowIndex>(
    table: &RuleTable,
    rows: Rows<I>,
    arguments: &[Argument],
) -> Result<(), Error> {
    apply_selected(table, &rows.request, arguments)
}

#[inline]
pub(super) fn apply_selected(
    table: &RuleTable,
    request: &Request,
    arguments: &[Argument],
) -> Result<(), Error> {
    let request = table.as_heeded(request);
    let routine = table.routine(&request, is_large(arguments));
    // Lanes past the end of a row divide zeros, and the refined root of a zero is first a NaN.
    threads::ignoring_invalid(|| {
        // SAFETY: the routine can run, and was chosen for this request.
        unsafe { apply(table, routine, &request, arguments) }
    })
}

/// Runs the function as it was written.
pub fn apply_reference<I: AnyRowIndex>(
    table: &RuleTable,
    rows: Rows<I>,
    arguments: &[Argument],
) -> Result<(), Error> {
    let request = table.as_heeded(&rows.request);
    // SAFETY: the reference runs anywhere, at any width, and was chosen for this request.
    unsafe { apply(table, table.reference(&request), &request, arguments) }
}

#[inline]
fn is_large(arguments: &[Argument]) -> bool {
    arguments.iter().any(|argument| argument.large_table().is_some())
}

/// Far enough ahead to cover the latency of memory, and near enough to stay in cache.
#[inline]
fn default_distance(row_bytes: usize) -> usize {
    (4096 / row_bytes.max(1)).clamp(4, 16)
}

/// # Safety
///
/// `routine` must be one of the rule's that this CPU can run. It serves the request's width, and rounds
/// stochastically only if the request has a seed.
#[inline]
pub(super) unsafe fn apply(
    table: &RuleTable,
    routine: Routine,
    request: &Request,
    arguments: &[Argument],
) -> Result<(), Error> {
    let (rule, width) = (&table.function, request.width);
    let mut args = bind(rule.parameters, request, arguments)?;
    rule.check_width(table.name(), width)?;
    let (rows, count) = (args.rows, request.indices.len());
    if count == 0 {
        return Ok(());
    }
    let is_shared = width >= tuning().sparse.shared_width[usize::from(is_large(arguments))];
    let threads = if is_shared { request.thread_count() } else { 1 };
    let distance = request.prefetch.or(table.prefetch);
    let distance = distance.unwrap_or_else(|| default_distance(args.row_bytes));
    let copies =
        Buffer::take(rule.exchanged.len().saturating_mul(args.row_bytes).saturating_mul(threads))?;

    let mut keys = Buffer::take(request.seed.map_or(0, |_| args.row_bytes))?;
    if let Some(seed) = request.seed {
        let keys = keys.zeros::<u32>(width);
        keys.iter_mut().zip(0..).for_each(|(key, column)| *key = mix(!seed, column) as u32 | 1);
        args.slots[rule.parameters.len() + rule.exchanged.len()] =
            Slot { start: keys.as_mut_ptr().cast() };
    }
    let mut call = Call { rule, routine, args, distance, copies: copies.as_ptr() };

    let Request { offsets, padding, seed, .. } = request;
    let is_plain = threads == 1
        && !request.is_staged()
        && offsets.is_none()
        && padding.is_none()
        && seed.is_none();
    // SAFETY: `bind` found a row of the batch for each index, and the copies have room for every thread.
    let done = unsafe {
        match request.indices {
            Integers::Narrow(list) if is_plain => run_plain(&mut call, list, request, arguments)?,
            Integers::Wide(list) if is_plain => run_plain(&mut call, list, request, arguments)?,
            // Those that would be negative are outside such a table either way.
            Integers::Unsigned(list) if is_plain && i32::try_from(rows).is_ok() => {
                run_plain::<i32>(
                    &mut call,
                    slice::from_raw_parts(list.as_ptr().cast(), count),
                    request,
                    arguments,
                )?
            }
            _ => spelled::run(&call, request, arguments, threads)?,
        }
    };
    request.outcome(done, rows)
}

/// Returns the position at which it stopped.
///
/// # Safety
///
/// The call was bound for the request, whose indices are the list's `i32`s or `i64`s.
#[inline]
unsafe fn run_plain<I: Copy + Into<i64>>(
    call: &mut Call,
    list: &[I],
    request: &Request,
    arguments: &[Argument],
) -> Result<usize, Error> {
    let misses_tlb = list.len() >= nearby::FEWEST_INDICES
        && arguments
            .iter()
            .filter_map(Argument::large_table)
            .any(|start| !huge::is_likely_at(start));
    // SAFETY: the batch has a row for each index, and those that are sorted are in the table.
    unsafe {
        match nearby::indices_at_once(call.args.stride).filter(|_| misses_tlb) {
            Some(at_once) => {
                let end = request.valid_prefix(call.args.rows);
                call.run_sorted(&list[..end], at_once).map(|()| end)
            }
            None => Ok(call.run(list, 0..list.len())),
        }
    }
}
