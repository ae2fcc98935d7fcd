//! A product of constant size, fully unrolled: no loop, no branch, and constant offsets.

use super::step::Step;
use crate::graph::lists::Collect;
use crate::ir::{Builder, Class, Pool, Reg, Routine, Run, Source};
use crate::target::Target;

#[derive(Clone, Copy, PartialEq)]
pub struct Size {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

/// A routine of `(a, b, c)`, all row-major, for a step whose vector operand is B. It works in
/// blocks of at most `vectors` by `rows` accumulators.
pub fn schedule(
    step: &Step,
    Size { m, n, k }: Size,
    (vectors, rows): (usize, usize),
    target: Target,
    pool: &mut Pool,
) -> Routine {
    let target = target.narrowed(n * step.lane_bytes);
    let (mut builder, [a, b_matrix, c]) = Builder::new(target, pool);
    let b = &mut builder;
    let lanes = target.lanes(step.lane_bytes);
    // A last vector of a power of two elements needs only a narrower move.
    let rest = n % lanes;
    let tail = (rest != 0 && !rest.is_power_of_two()).then(|| b.tail(rest));
    // A whole vector is cheaper than a masked one, and may run on into the matrix's next rows:
    // what it reads there is ignored, and what it writes is overwritten, if rows go in order.
    let may_run_on = tail.is_some() && n <= vectors * lanes;
    let run = |(matrix, rows): (Reg, usize), row: usize, vector: usize, bytes: usize| {
        let is_partial = (vector + 1) * lanes > if may_run_on { (rows - row) * n } else { n };
        Run {
            address: matrix.at((row * n + vector * lanes) * bytes),
            element_bytes: bytes,
            elements: if is_partial && tail.is_none() { rest } else { lanes },
            tail: tail.filter(|_| is_partial),
        }
    };

    let invariants = step.invariants(b);
    let (a_bytes, b_bytes) = (step.scalar.word_bytes(), step.vector.word_bytes());
    for columns in even_blocks(n.div_ceil(lanes), vectors) {
        for rows in even_blocks(m, rows * vectors / columns.len()) {
            let accs = (0..rows.len() * columns.len()).map(|_| b.reg(Class::Vector)).collect_vec();
            step.reset(b, &accs);
            for depth in 0..k {
                let vectors = columns
                    .clone()
                    .map(|vector| Source::Run(run((b_matrix, k), depth, vector, b_bytes)))
                    .collect_vec();
                let mut scalars = rows
                    .clone()
                    .map(|row| Source::Splat(a.at((row * k + depth) * a_bytes), a_bytes));
                step.apply(b, (&step.update, &invariants), (&accs, &[]), &vectors, |_| {
                    scalars.next().expect("one scalar for each row")
                });
            }
            for (row, accs) in rows.zip(accs.chunks(columns.len())) {
                for (vector, &acc) in columns.clone().zip(accs) {
                    step.store(b, acc, run((c, m), row, vector, step.acc_type.bytes()));
                }
            }
        }
    }
    builder.finish()
}

/// The fewest blocks of at most `most` that cover `0..total`, as equal as can be.
fn even_blocks(total: usize, most: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let count = total.div_ceil(most);
    (0..count).map(move |at| at * total / count..(at + 1) * total / count)
}
