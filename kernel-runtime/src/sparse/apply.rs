//! Checks a call to a rule, finds its memory, and shares it among threads.

use super::bind::{Argument, bind};
use super::call::Call;
use super::coalesce::Aggregation;
use super::filter::{Filter, Owners};
use super::indices::AnyRowIndex;
use super::list::{FURTHEST, Lister};
use super::request::Request;
use super::routine::{Routine, Slot};
use super::rows::Rows;
use super::stage::Stage;
use super::table::RuleTable;
use crate::pool::Buffer;
use crate::rows::stochastic::Noise;
use crate::scratch::{Scratch, total_bytes};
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
    arguments.iter().any(Argument::is_large_table)
}

/// Far enough ahead to cover the latency of memory, and near enough to stay in cache.
#[inline]
fn default_distance(row_bytes: usize) -> usize {
    let limits = &tuning().sparse;
    (limits.updated_bytes / row_bytes.max(1)).clamp(limits.updated_rows[0], limits.updated_rows[1])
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
    let (mut args, rows, ref request) = bind(rule.parameters, request, arguments)?;
    rule.check_width(table.name(), width)?;
    let end = request.valid_prefix(rows);
    // With no rows there can only be padding, and nothing bounds the width.
    if end == 0 || rows == 0 {
        return request.outcome(end, rows);
    }
    let is_shared = width >= tuning().sparse.shared_width[usize::from(is_large(arguments))];
    let threads = if is_shared { request.thread_count() } else { 1 };
    let distance = request.prefetch.or(table.prefetch);
    let distance = distance.unwrap_or_else(|| default_distance(args.row_bytes)).min(FURTHEST);
    let limits = &tuning().sparse;
    let walks_first = distance > 0
        && width >= limits.walked_width[usize::from(request.seed.is_some())]
        && rows.saturating_mul(args.row_bytes) > limits.mapped_bytes;

    // Memory is found before any row changes, so that a refusal loses nothing.
    let aggregation = || Aggregation::new((rule, arguments), request, [end, rows], threads);
    let aggregation = request.coalesce.then(aggregation).transpose()?;
    let noise = request.seed.map(Noise::new);
    let noise_len = noise.map_or(0, |_| Noise::len(width));
    // A call has a stage or an aggregation, and never both.
    let room_bytes = aggregation.as_ref().map_or(Stage::bytes(rule, request), Aggregation::bytes);
    let regions = [rule.exchanged.len().saturating_mul(args.row_bytes), room_bytes];
    let (shared_bytes, own_bytes) =
        (total_bytes([noise_len.saturating_mul(size_of::<f32>())]), total_bytes(regions));
    let buffer = Buffer::take(own_bytes.saturating_mul(threads).saturating_add(shared_bytes))?;
    if let Some(noise) = noise {
        // SAFETY: no thread has started.
        let elements = unsafe { Scratch::of(&buffer).slice(noise_len) };
        noise.fill(elements);
        args.slots[rule.parameters.len() + rule.exchanged.len()] =
            Slot { start: elements.as_mut_ptr().cast() };
    }
    if let Some(aggregation) = &aggregation {
        aggregation.redirect(&mut args);
    }

    let call = Call { rule, routine, args, copies: buffer.as_ptr(), walks_first };
    let owners = (threads > 1).then(|| Owners::new(rule, request, threads));
    threads::run(threads, threads, &|thread| {
        let own = Scratch::of(&buffer).part(shared_bytes + thread * own_bytes, own_bytes);
        let [copies, room] = own.regions(regions);
        let call = Call { copies: copies.start(regions[0]), ..call.clone() };
        let stage = Stage::new(request, arguments, room);
        let lister = &mut Lister::new(call, request, stage, noise, distance);
        let filter = Filter { padding: request.padding, owners: owners.map(|it| (it, thread)) };
        // SAFETY: the call was bound for the request, and the indices before `end` are padding or in the tables.
        // No other thread has this scratch, or the rows that this one owns. With sums, the call was redirected to them.
        unsafe {
            match &aggregation {
                None => lister.apply_before(end, filter),
                Some(it) => {
                    it.each_sum((filter, [thread, threads]), room, |sums| lister.apply_groups(sums))
                }
            }
        }
    });
    request.outcome(end, rows)
}
