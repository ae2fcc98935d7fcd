//! Dot products: the lanes run along k, for sums whose operands are both contiguous in k.
//!
//! The runtime's `DotArgs` documents the contract.

use std::iter::repeat_n;

use super::pack::unzip_stages;
use super::step::{ACC, Fold, SCALAR, Step, VECTOR};
use super::{Layout, Lines};
use crate::graph::lists::{Collect, MapEach};
use crate::graph::{Id, Op};
use crate::ir::{
    Address, Builder, Class, IntOp, Locality, Pool, Reg, Routine, Run, Source, Values,
};
use crate::target::Target;

pub static ARGS: Layout = Layout {
    name: "DotArgs",
    fields: &["v", "v_stride", "v_next", "s", "s_stride", "k", "rest", "tiles", "to", "ahead"],
};

/// Whether the fold is a reorderable sum of products, to which the zeros in the missing lanes of
/// the last vector add nothing.
pub fn applies(fold: &Fold, step: &Step) -> bool {
    let mut graph = fold.graph.clone();
    let [acc, vector, scalar] =
        [ACC, VECTOR, SCALAR].map_each(|at| graph.add(Op::Input(at), fold.types[at], &[]));
    let is_operand = |mut id: Id| {
        while let Op::Cast(_) = graph[id].op {
            id = graph[id].args[0];
        }
        id == vector || id == scalar
    };
    let factors = graph.product_added_to(fold.next, acc);
    let zeros_add_nothing = factors.is_some_and(|factors| factors.into_iter().all(is_operand))
        || graph.adds_product(fold.next, acc, [vector, scalar])
        || graph.adds_bit_count(fold.next, acc, [vector, scalar]).is_some();
    // The network that sums the lanes moves nothing under four bytes.
    fold.is_reorderable && zeros_add_nothing && step.acc_type.bytes() == step.lane_bytes.max(4)
}

/// Whether the routines can end within a word, which takes a mask with a bit for each step.
pub fn cuts_words(step: &Step, target: Target) -> bool {
    target.has_masks() && step.vector.group > 1
}

/// With several `chains`, successive vectors go to so many accumulators in turn.
pub fn schedule(
    step: &Step,
    [rows, columns, chains]: [usize; 3],
    target: Target,
    pool: &mut Pool,
) -> Routine {
    let (mut builder, [args]) = Builder::new(target, pool);
    let (b, field) = (&mut builder, ARGS.at(args));
    let (lanes, group) = (target.lanes(step.lane_bytes), step.vector.group);
    let (v_bytes, s_bytes) = (step.vector.word_bytes(), step.scalar.word_bytes());
    let invariants = step.invariants(b);
    let v_lines = Lines::new(b, field("v_stride"), rows);
    let s_lines = Lines::new(b, field("s_stride"), columns);
    let all = (0..chains * rows * columns).map(|_| b.reg(Class::Vector)).collect_vec();
    let (accs, others) = all.split_at(rows * columns);

    let tiles = b.scalar(field("tiles"));
    b.repeat(tiles, |b| {
        let v = b.take_and_advance(field("v"), field("v_next"));
        let (s, k) = (b.scalar(field("s")), b.scalar(field("k")));
        let baselines = step.start_baselines(b, rows);
        let multiply = |b: &mut Builder, (chain, tail): (usize, _), prefetches: bool| {
            let (mut next_v, mut next_s) = (v_lines.walk(v), s_lines.walk(s));
            let prepare = |b: &mut Builder, input, address: Address, bytes| {
                let run = step.run(b, address.plus(chain * lanes * bytes), bytes, tail);
                let run = match tail {
                    Some(_) if cuts_words(step, target) => {
                        let (element_bytes, elements) = (bytes / group, lanes * group);
                        b.load(Source::Run(Run { element_bytes, elements, ..run })).into()
                    }
                    _ => Source::Run(run),
                };
                step.prepare(b, &step.update, &invariants, (input, run))
            };
            let scalars: Vec<Values> = (0..columns)
                .map(|_| {
                    let address = next_s(b);
                    prepare(b, SCALAR, address, s_bytes)
                })
                .collect_vec();
            let mut upcoming =
                prefetches.then(|| v_lines.walk(b.int(IntOp::Add, v, field("ahead"))));
            for (at, row) in all[chain * accs.len()..].chunks(columns).take(rows).enumerate() {
                if let Some(next) = &mut upcoming {
                    let line = next(b);
                    b.prefetch(line, Locality::L2);
                }
                let address = next_v(b);
                let vector = prepare(b, VECTOR, address, v_bytes);
                step.update_baseline(b, baselines.get(at), &vector);
                for (&acc, scalar) in row.iter().zip(&scalars) {
                    step.combine(b, &step.update, acc, [&vector, scalar]);
                }
            }
        };

        step.reset(b, &all);
        let whole_vectors = |b: &mut Builder, chains: usize, prefetches| {
            b.count_down(k, chains * lanes, |b| {
                (0..chains).for_each(|chain| multiply(b, (chain, None), prefetches));
                b.advance(v, chains * lanes * v_bytes);
                b.advance(s, chains * lanes * s_bytes);
            })
        };
        if rows > 1 {
            b.when(field("ahead"), |b| whole_vectors(b, 1, true));
        }
        if chains > 1 {
            whole_vectors(b, chains, false);
            for (&other, &acc) in others.iter().zip(accs.iter().cycle()) {
                b.compute_into(acc, Op::Add, step.acc_lane, &[acc.into(), other.into()]);
            }
        }
        whole_vectors(b, 1, false);
        if cuts_words(step, target) {
            b.multiply(k, group);
            b.advance(k, field("rest"));
        }
        b.when(k, |b| {
            let tail = b.tail(k);
            multiply(b, (0, Some(tail)), false);
        });

        step.settle(b, accs.iter().zip(baselines.iter().flat_map(|row| repeat_n(row, columns))));

        let to = b.take_and_advance(field("to"), accs.len() * step.lane_bytes);
        for (at, sums) in sum_lanes(b, step, accs.to_vec()).into_iter().enumerate() {
            let run = step.run(b, to.at(at * target.vector_bytes), step.lane_bytes, None);
            b.store(run, sums.into());
        }
    });
    builder.finish()
}

/// The sum of each register's lanes, in order, in as few registers as hold them. Every sum takes
/// the same tree, wherever it stands.
fn sum_lanes(b: &mut Builder, step: &Step, mut partial: Vec<Reg>) -> Vec<Reg> {
    let ty = step.acc_lane;
    for unit in unzip_stages(b.target(), step.lane_bytes) {
        let merge = |pair: &[Reg]| {
            let pair = [pair[0].into(), pair[pair.len() - 1].into()];
            let halves =
                [false, true].map_each(|odd| b.compute(Op::Unzip { unit, odd }, ty, &pair).into());
            b.compute(Op::Add, ty, &halves)
        };
        partial = partial.chunks(2).map(merge).collect_vec();
    }
    partial
}
