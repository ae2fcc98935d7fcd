//! Shares the products of a batch among threads.

use std::sync::OnceLock;

use super::Threading;
use crate::grid::{Grid, share};
use crate::tuning::tuning;
use crate::view::Raw;
use crate::{BatchMut, Error, threads};

/// Calls `product` on each matrix of C that is not empty. Threads take whole matrices if there
/// are enough to share evenly, and otherwise each product has them all.
pub fn each_in_batch<Out: Send>(
    c: BatchMut<Out>,
    [m, n, k]: [usize; 3],
    threading: Threading,
    product: impl Fn(usize, Raw<Out>, Threading) -> Result<(), Error> + Sync,
) -> Result<(), Error> {
    if c.count == 0 || m == 0 || n == 0 {
        return Ok(());
    }
    if c.count == 1 {
        return product(0, c.first.raw(), threading);
    }
    let Raw { first, shape, strides } = c.first.raw();
    let (batch, count) =
        (Grid { first: first.cast(), strides: [c.stride * size_of::<Out>() as isize, 0] }, c.count);
    let nth = |index, threading| {
        let first = Grid::at(batch, index, 0).cast();
        product(index, Raw { first, shape, strides }, threading)
    };

    // A side of less than a vector takes as long as a whole one.
    let per_task = tuning().threads.batch_steps;
    let steps = (m.max(16) * n.max(16)).saturating_mul(k.max(1));
    let tasks = count.div_ceil(per_task.div_ceil(steps));
    let threads = if tasks > 1 && threading.split.is_none() {
        threads::available(threading.limit)
    } else {
        1
    };
    let is_even =
        tasks.is_multiple_of(threads) || tasks >= 4 * threads || steps < threads * per_task;
    if threads == 1 || !is_even {
        return (0..count).try_for_each(|index| nth(index, threading));
    }
    let failure = OnceLock::new();
    threads::run(threads, tasks, &|task| {
        let alone = Threading { limit: Some(1), split: None };
        if let Err(error) =
            share(&(0..count), 1, (task, tasks)).try_for_each(|index| nth(index, alone))
        {
            _ = failure.set(error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}
