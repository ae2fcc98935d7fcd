//! Cuts attention into tasks, by its shape alone.
//!
//! A task takes a few hundred rows: some queries, in every head that shares one KV head. So that KV head is read
//! once for them all. If such tasks would be few, each has only a part of the keys, and the parts are merged.

use std::sync::{Mutex, OnceLock};

use kernel_runtime::private::{AttentionLimits, attention_limits, threads, with_zeros};

use super::Operands;
use super::tile::{Running, Tile};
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
    let tile = |block: usize| {
        // The last queries see the most keys, so they go first.
        let end = queries - block / k.count() * queries_at_once;
        Tile {
            operands,
            scores,
            kv_head: block % k.count(),
            group,
            queries: end.saturating_sub(queries_at_once)..end,
        }
    };

    let (threads, out) = (useful_threads(operands, group, limits), Mutex::new(out));
    let floats = Running::floats(group * queries_at_once, v.cols());
    if parts == 1 {
        return try_each(threads, blocks, &|block| {
            with_zeros(floats, |state| {
                tile(block).attend(0..k.rows(), state)?;
                tile(block).finish(state, &out)
            })
        });
    }
    with_zeros(blocks * parts * floats, |states| {
        let each: Vec<_> = states.chunks_mut(floats).map(Mutex::new).collect();
        try_each(threads, blocks * parts, &|task| {
            let keys = [task % parts, task % parts + 1].map(|part| k.rows().min(part * part_keys));
            tile(task / parts)
                .attend(keys[0]..keys[1], &mut each[task].lock().expect("no other task has it"))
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

fn try_each(
    threads: usize,
    tasks: usize,
    work: &(dyn Fn(usize) -> Result<(), Error> + Sync),
) -> Result<(), Error> {
    let failure = OnceLock::new();
    threads::run(threads, tasks, &|task| _ = work(task).map_err(|error| failure.set(error)));
    failure.into_inner().map_or(Ok(()), Err)
}
