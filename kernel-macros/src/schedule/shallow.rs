//! A block whose k is so short that a tile would spend most of its time starting and ending.
//!
//! There are two routines, each unrolled for every depth, and each holding one operand in registers. The runtime's
//! `Shallow` documents their contract.

use super::step::Step;
use super::tile::ARGS;
use super::{CACHE_LINE, Lines};
use crate::graph::lists::Collect;
use crate::ir::{
    Address, Builder, Class, Condition, Inst, Int, IntOp, Locality, Pool, Reg, Routine, Source,
};
use crate::target::Target;

/// The vectors that a tall block has in registers at once, and the most columns.
const VECTORS: usize = 2;
const MOST_COLUMNS: usize = 4;

/// Whether one offset serves for the rows of both `V` and C, and a step needs nothing set up or settled.
pub fn applies(step: &Step) -> bool {
    super::tile::scales(step)
        && step.vector.word_bytes() == step.acc_type.bytes()
        && step.quick_update.is_none()
        && step.cost(1, 1) <= 1
}

/// For a block of many rows. The scalars of a few columns stay in registers while it goes down all the rows, so it
/// writes C along its lines. The last rows overlap those before, and are computed twice, alike.
pub fn tall(step: &Step, deepest: usize, target: Target, pool: &mut Pool) -> Routine {
    by_depth(deepest, target, pool, &|b, args, k| tall_of_depth(b, step, args, k))
}

/// For a block of up to one vector's rows. All of `V` stays in registers while it goes across the columns.
pub fn short(step: &Step, deepest: usize, target: Target, pool: &mut Pool) -> Routine {
    by_depth(deepest, target, pool, &|b, args, k| short_of_depth(b, step, args, k))
}

fn by_depth(
    deepest: usize,
    target: Target,
    pool: &mut Pool,
    body: &dyn Fn(&mut Builder, Reg, usize),
) -> Routine {
    let (mut builder, [args]) = Builder::new(target, pool);
    let (b, field) = (&mut builder, ARGS.at(args));
    b.parameters = Some(field("parameters"));
    let (done, depths) = (b.label(), (1..=deepest).map(|k| (k, b.label())).collect_vec());
    depths[1..].iter().for_each(|&(k, label)| b.branch(field("k"), Condition::Equal, k, label));
    for (k, label) in depths {
        b.place(label);
        body(b, args, k);
        b.push(Inst::Jump(done));
    }
    b.place(done);
    builder.finish()
}

fn short_of_depth(b: &mut Builder, step: &Step, args: Reg, k: usize) {
    let (field, bytes) = (ARGS.at(args), step.acc_type.bytes());
    let (invariants, tail) = (step.invariants(b), Some(b.tail(field("tail"))));
    let [v, s, to, left] = ["v", "s", "to", "columns"].map(|name| b.scalar(field(name)));
    let load = |_| {
        let vector = b.load(step.run(b, v.at(0), bytes, tail).padded());
        b.advance(v, field("v_step"));
        vector
    };
    let (vectors, steps) = ((0..k).map(load).collect_vec(), Lines::new(b, field("s_step"), k));
    let [s_stride, to_stride] = ["s_stride", "to_stride"].map(|name| b.scalar(field(name)));
    b.repeat(left, |b| {
        let (acc, mut next) = ([b.reg(Class::Vector)], steps.walk(s));
        step.reset(b, &acc);
        for &vector in &vectors {
            let scalar = |b: &mut Builder| Source::Splat(next(b), step.scalar.word_bytes());
            step.apply(b, (&step.update, &invariants), (&acc, &[]), &[vector.into()], scalar);
        }
        step.store(b, acc[0], step.run(b, to.at(0), bytes, tail));
        b.advance(s, s_stride);
        b.advance(to, to_stride);
    });
}

fn tall_of_depth(b: &mut Builder, step: &Step, args: Reg, k: usize) {
    let (field, bytes, target) = (ARGS.at(args), step.acc_type.bytes(), b.target());
    let (invariants, vector_bytes) = (step.invariants(b), target.lanes(bytes) * bytes);
    let (last_rows, steps) = (b.scalar(field("tail")), Lines::new(b, field("v_step"), k));
    b.multiply(last_rows, bytes);
    b.subtract(last_rows, VECTORS * vector_bytes);

    let go_down = |b: &mut Builder, column: Reg, columns: usize| {
        let [s, to] = [["s", "s_stride"], ["to", "to_stride"]].map(|[first, stride]| {
            let pointer = b.int(IntOp::Mul, column, field(stride));
            b.advance(pointer, field(first));
            pointer
        });
        let mut scalars = Vec::new();
        for _ in 0..k {
            let line = b.scalar(s);
            for _ in 0..columns {
                scalars.push(b.load(Source::Splat(line.at(0), step.scalar.word_bytes())));
                b.advance(line, field("s_stride"));
            }
            b.advance(s, field("s_step"));
        }
        let [v, stride] = ["v", "to_stride"].map(|name| b.scalar(field(name)));
        each_rows(b, vector_bytes, last_rows, &|b, offset, count| {
            let runs = |b: &mut Builder, first: Address| {
                (0..count)
                    .map(|at| step.run(b, first.plus(at * vector_bytes), bytes, None))
                    .collect_vec()
            };
            let accs = (0..count * columns).map(|_| b.reg(Class::Vector)).collect_vec();
            step.reset(b, &accs);
            let mut next_step = steps.walk(b.int(IntOp::Add, v, offset));
            for scalars in scalars.chunks(columns) {
                let first = next_step(b);
                let vectors = runs(b, first).into_iter().map(Source::Run).collect_vec();
                let mut scalars = scalars.iter();
                let next = |_: &mut Builder| (*scalars.next().expect("each column has one")).into();
                step.apply(b, (&step.update, &invariants), (&accs, &[]), &vectors, next);
            }
            if count == VECTORS {
                b.when(field("ahead"), |b| {
                    let mut line = b.int(IntOp::Add, to, field("ahead"));
                    for at in 0..columns {
                        line = b.int(IntOp::Add, line, if at == 0 { offset } else { stride });
                        (0..VECTORS * vector_bytes)
                            .step_by(CACHE_LINE)
                            .for_each(|bytes| b.prefetch(line.at(bytes), Locality::Write));
                    }
                });
            }
            let mut line = to;
            for (at, accs) in accs.chunks(count).enumerate() {
                line = b.int(IntOp::Add, line, if at == 0 { offset } else { stride });
                runs(b, line.at(0))
                    .into_iter()
                    .zip(accs)
                    .for_each(|(run, &acc)| step.store(b, acc, run));
            }
        });
    };

    // A load of `V` that straddles two cache lines is slow, so from two steps up more columns share each.
    let fitting =
        (target.backend().registers(target, Class::Vector).len() - VECTORS) / (k + VECTORS);
    let most = Some(fitting.min(MOST_COLUMNS)).filter(|&most| k > 1 && most > 2);
    let (column, left) = (b.scalar(0), b.scalar(field("columns")));
    for columns in most.into_iter().chain([2, 1]) {
        b.count_down(left, columns, |b| {
            go_down(b, column, columns);
            b.advance(column, columns);
        });
    }
}

/// Runs `body` with the offset and the number of some vectors, until they cover the rows. `last` is the offset of the last
/// [`VECTORS`].
fn each_rows(
    b: &mut Builder,
    vector_bytes: usize,
    last: Reg,
    body: &dyn Fn(&mut Builder, Reg, usize),
) {
    let (at, again, done) = (b.scalar(0), b.here(), b.label());
    body(b, at, VECTORS);
    b.advance(at, VECTORS * vector_bytes);
    b.branch(at, Condition::AtMost, last, again);
    let overlap = b.int(IntOp::Sub, at, last);
    b.push(Inst::Set { dst: at, value: Int::Reg(last) });
    b.branch(overlap, Condition::Less, (VECTORS - 1) * vector_bytes, again);
    b.branch(overlap, Condition::Equal, VECTORS * vector_bytes, done);
    b.advance(at, (VECTORS - 1) * vector_bytes);
    body(b, at, 1);
    b.place(done);
}
