//! One call on many tables, whose rows lie side by side in one batch. Each thread takes whole tables.

use std::sync::{Mutex, PoisonError};

use super::apply::apply_selected;
use super::bind::{Argument, bind};
use super::indices::AnyRowIndex;
use super::request::Request;
use super::rows::Rows;
use super::table::RuleTable;
use crate::grid::Grid;
use crate::lookup::AnyTable;
use crate::pool::room_for;
use crate::tuning::tuning;
use crate::{Error, threads};

/// A table's request, and the column of the batch at which its rows start.
struct Placed<'a> {
    request: Request<'a>,
    column: usize,
    /// Whether each of its bags has one index.
    are_single: bool,
}

/// Also returns how many threads to use. `batch` is the name and the length of the slice that they share.
#[inline]
fn place<'a>(
    requests: impl ExactSizeIterator<Item = Request<'a>> + Clone,
    (what, found): (&'static str, usize),
) -> Result<(Vec<Placed<'a>>, usize), Error> {
    let stride = requests.clone().fold(0, |total: usize, it| total.saturating_add(it.width));
    let (mut placed, mut column, mut elements) = (room_for(requests.len())?, 0, 0usize);
    for (table, request) in requests.clone().enumerate() {
        let in_table = |error: Error| error.in_table(table);
        let (sizes, are_single) = request.check().map_err(in_table)?;
        let (rows, expected) = (sizes.batch_rows(), sizes.batch_rows().saturating_mul(stride));
        if request.stride.is_some() {
            return Err(in_table(Error::Options {
                reason: "tables that share a batch take no `batch_stride`",
            }));
        } else if found != expected {
            return Err(in_table(Error::Length { what, found, expected }));
        }
        placed.push(Placed {
            request: Request { stride: Some(stride), threads: Some(1), ..request },
            column: if rows == 0 { 0 } else { column },
            are_single,
        });
        column = column.saturating_add(request.width);
        elements = elements.saturating_add(request.indices.len().saturating_mul(request.width));
    }
    let threads = match (elements / tuning().sparse.thread_elements).min(placed.len()) {
        0 | 1 => 1,
        useful => threads::available(requests.filter_map(|it| it.threads).min()).min(useful),
    };
    Ok((placed, threads))
}

#[doc(hidden)]
pub fn look_up_all<'t, I: AnyRowIndex>(
    tables: &[(Rows<I>, impl Copy + Into<AnyTable<'t>> + Sync)],
    pooled: &mut [f32],
) -> Result<(), Error> {
    let (placed, threads) = place(tables.iter().map(|it| it.0.request), ("pooled", pooled.len()))?;
    for (at, Placed { request, column, .. }) in placed.iter().enumerate() {
        request
            .check_lookup(tables[at].1.into(), pooled.len() - column)
            .map_err(|error| error.in_table(at))?;
    }
    let pooled = Grid::dense(pooled.as_mut_ptr().cast(), 0, size_of::<f32>());
    threads::run(threads, placed.len(), &|at| {
        let Placed { request, column, are_single } = &placed[at];
        // SAFETY: the call was checked, and no other table has these columns.
        unsafe {
            request.pool(
                (tables[at].1.into(), *are_single),
                0..request.batch_rows(),
                pooled.at(*column, 0).cast(),
            )
        }
    });
    Ok(())
}

/// What is done with the arguments for one table.
#[doc(hidden)]
pub type Update<'u> = &'u mut dyn FnMut(&[Argument]) -> Result<(), Error>;

/// `with_arguments` takes one table's state, and the batch from its first column on.
#[doc(hidden)]
pub fn apply_to_all<'a, I: AnyRowIndex, T: Send>(
    rule: &RuleTable,
    (tables, rows): (&mut [T], impl Fn(&T) -> Rows<'a, I>),
    grads: &[f32],
    with_arguments: impl Fn(&mut T, &[f32], Update) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    let (placed, threads) =
        place(tables.iter().map(|it| rows(it).request), ("grads", grads.len()))?;
    let mut states = room_for(tables.len())?;
    for (at, (table, Placed { request, column, .. })) in tables.iter_mut().zip(&placed).enumerate()
    {
        let check = &mut |arguments: &[Argument]| {
            bind(rule.function.parameters, request, arguments).map(drop)
        };
        with_arguments(table, &grads[*column..], check).map_err(|error| error.in_table(at))?;
        states.push(Mutex::new((table, Ok(()))));
    }
    threads::run(threads, placed.len(), &|at| {
        let (Placed { request, column, .. }, (table, outcome)) =
            (&placed[at], &mut *states[at].lock().unwrap_or_else(PoisonError::into_inner));
        *outcome = with_arguments(table, &grads[*column..], &mut |arguments| {
            apply_selected(rule, request, arguments)
        });
    });
    let outcomes = states
        .into_iter()
        .map(|state| state.into_inner().unwrap_or_else(PoisonError::into_inner).1);
    outcomes.enumerate().try_for_each(|(at, outcome)| outcome.map_err(|error| error.in_table(at)))
}
