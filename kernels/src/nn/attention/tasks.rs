//! Cuts attention into tasks, by its shape alone.
//!
//! A task takes a few hundred rows: some queries, in every head that shares one KV head. So that KV head is read
//! once for them all. If such tasks would be few, each has only a part of the keys, and the parts are merged.

use std::iter;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use kernel_runtime::private::{AttentionLimits, attention_limits, threads, with_zeros};

use super::Operands;
use super::tile::{Running, Tile, scratch_floats};
use crate::{BatchMut, Epilogue, Error, Product};

pub fn run<K: Sync, V: Sync, S>(
    operands: &Operands<K, V>,
    scores: &S,
    out: BatchMut<f32>,
) -> Result<(), Error>
where
    f32: Product<K, Acc = f32> + Product<V, Acc = f32>,
    S: Epilogue<Input = f32, Output = f32>,
{
    let (Operands { q, k, v, .. }, limits) = (operands, attention_limits());
    if q.count() == 0 || q.rows() == 0 || v.cols() == 0 {
        return Ok(());
    }
    let (queries, group) = (q.rows(), q.count() / k.count());
    let queries_at_once = queries.div_ceil(queries.div_ceil((limits.rows / group).max(1)));
    let blocks = queries.div_ceil(queries_at_once) * k.count();
    let parts = (limits.tasks / blocks).min(k.rows() / limits.part_keys).max(1);
    let part_keys = k.rows().div_ceil(parts);
    let rows = group * queries_at_once;
    let most_keys =
        (limits.scores / rows).clamp(limits.block_keys[0], limits.block_keys[1]).min(part_keys);
    let tile = |block: usize| {
        // The last queries see the most keys, so they go first.
        let end = queries - block / k.count() * queries_at_once;
        Tile {
            operands,
            scores,
            kv_head: block % k.count(),
            group,
            queries: end.saturating_sub(queries_at_once)..end,
            most_keys,
        }
    };

    let (threads, out) = (useful_threads(operands, group, limits), Mutex::new(out));
    let (floats, scratch) =
        (Running::floats(rows, v.cols()), scratch_floats(rows, q.cols(), most_keys));
    if parts == 1 {
        return try_each((threads, floats + scratch), blocks, &|block, scratch| {
            let (state, scratch) = scratch.split_at_mut(floats);
            tile(block).attend(0..k.rows(), state, scratch)?;
            tile(block).finish(state, &out)
        });
    }
    with_zeros(blocks * parts * floats, |states| {
        let each: Vec<_> = states.chunks_mut(floats).map(Mutex::new).collect();
        try_each((threads, scratch), blocks * parts, &|task, scratch| {
            let keys = [task % parts, task % parts + 1].map(|part| k.rows().min(part * part_keys));
            let state = &mut each[task].lock().expect("no other task has it");
            tile(task / parts).attend(keys[0]..keys[1], state, scratch)
        })?;
        states.chunks_mut(parts * floats).enumerate().try_for_each(|(block, states)| {
            let (tile, (first, later)) = (tile(block), states.split_at_mut(floats));
            later.chunks_mut(floats).try_for_each(|later| tile.merge(first, later))?;
            tile.finish(first, &out)
        })
    })
}

fn useful_threads<K, V>(
    operands: &Operands<K, V>,
    group: usize,
    limits: &AttentionLimits,
) -> usize {
    let Operands { q, k, v, .. } = operands;
    let rows = (group * q.rows()).max(limits.fewest_rows);
    let steps =
        [k.count(), k.rows(), k.cols() + v.cols()].into_iter().fold(rows, usize::saturating_mul);
    match steps / limits.thread_steps {
        0 | 1 => 1,
        useful => useful.min(threads::available(operands.threads)),
    }
}

type Work<'a> = dyn Fn(usize, &mut [f32]) -> Result<(), Error> + Sync + 'a;

/// Each thread has so many floats of scratch, for all the tasks that it takes.
fn try_each((threads, floats): (usize, usize), tasks: usize, work: &Work) -> Result<(), Error> {
    let (failure, threads, next) = (OnceLock::new(), threads.min(tasks), AtomicUsize::new(0));
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&task| task < tasks);
    threads::run(threads, threads, &|_| {
        let Some(first) = take() else { return };
        let mut own = iter::once(first).chain(iter::from_fn(take));
        let outcome = with_zeros(floats, |scratch| own.try_for_each(|task| work(task, scratch)));
        _ = outcome.map_err(|error| failure.set(error));
    });
    failure.into_inner().map_or(Ok(()), Err)
}
