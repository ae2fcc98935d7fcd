//! A block whose k is so short that a tile would spend most of its time starting and ending.
//!
//! It takes two columns at a time. Their scalars stay in registers, and it goes down all the rows, so it writes C
//! along its lines. The last rows and the last columns overlap those before, and are computed twice, alike. The
//! runtime's `Kernel::shallow` documents the contract.

use super::step::Step;
use super::tile::ARGS;
use crate::graph::lists::Collect;
use crate::ir::{Builder, Class, Condition, Inst, Int, IntOp, Pool, Reg, Routine, Source};
use crate::target::Target;

const MOST_STEPS: usize = 4;
/// The vectors and the columns that are in registers at once.
const SIDE: usize = 2;

/// Whether one offset serves for the rows of both `V` and C, and a step needs nothing set up or settled.
pub fn applies(step: &Step) -> bool {
    super::tile::scales(step)
        && step.vector.word_bytes() == step.acc_type.bytes()
        && step.quick_update.is_none()
        && step.cost(1, 1) <= 1
}

pub fn schedule(step: &Step, target: Target, pool: &mut Pool) -> Routine {
    let (mut builder, [args]) = Builder::new(target, pool);
    let (b, field) = (&mut builder, ARGS.at(args));
    b.parameters = Some(field("parameters"));
    let done = b.label();
    for k in 1..=MOST_STEPS {
        let deeper = b.label();
        b.branch(field("k"), Condition::NotEqual, k, deeper);
        of_depth(b, step, args, k);
        b.push(Inst::Jump(done));
        b.place(deeper);
    }
    b.place(done);
    builder.finish()
}

fn of_depth(b: &mut Builder, step: &Step, args: Reg, k: usize) {
    let (field, bytes) = (ARGS.at(args), step.acc_type.bytes());
    let (invariants, vector_bytes) = (step.invariants(b), b.target().lanes(bytes) * bytes);
    let lines = |b: &mut Builder, first: Reg, count: usize, stride| {
        let mut lines = vec![first];
        (1..count).for_each(|at| lines.push(b.int(IntOp::Add, lines[at - 1], field(stride))));
        lines
    };
    let [v, last_rows, last_columns] = ["v", "tail", "columns"].map(|name| b.scalar(field(name)));
    let v = lines(b, v, k, "v_step");
    b.multiply(last_rows, bytes);
    b.subtract(last_rows, SIDE * vector_bytes);
    b.subtract(last_columns, SIDE);

    overlapping(b, SIDE, last_columns, &|b, column| {
        let [s, to] = [["s", "s_stride"], ["to", "to_stride"]].map(|[first, stride]| {
            let pointer = b.int(IntOp::Mul, column, field(stride));
            b.advance(pointer, field(first));
            lines(b, pointer, SIDE, stride)
        });
        let mut scalars = Vec::new();
        for at in 0..k {
            for &s in &s {
                if at > 0 {
                    b.advance(s, field("s_step"));
                }
                scalars.push(b.load(Source::Splat(s.at(0), step.scalar.word_bytes())));
            }
        }
        overlapping(b, SIDE * vector_bytes, last_rows, &|b, offset| {
            let runs = |b: &mut Builder, line: Reg| {
                let first = b.sum_as_address(line, offset);
                (0..SIDE)
                    .map(|at| step.run(b, first.plus(at * vector_bytes), bytes, None))
                    .collect_vec()
            };
            let accs = (0..SIDE * SIDE).map(|_| b.reg(Class::Vector)).collect_vec();
            step.reset(b, &accs);
            for (&line, scalars) in v.iter().zip(scalars.chunks(SIDE)) {
                let vectors = runs(b, line).into_iter().map(Source::Run).collect_vec();
                let mut scalars = scalars.iter();
                let next = |_: &mut Builder| (*scalars.next().expect("each column has one")).into();
                step.apply(b, (&step.update, &invariants), (&accs, &[]), &vectors, next);
            }
            for (&line, accs) in to.iter().zip(accs.chunks(SIDE)) {
                runs(b, line).into_iter().zip(accs).for_each(|(run, &acc)| step.store(b, acc, run));
            }
        });
    });
}

/// Runs `body` at each multiple of `step` up to `last`, and then at `last` if that was not one.
fn overlapping(b: &mut Builder, step: usize, last: Reg, body: &dyn Fn(&mut Builder, Reg)) {
    let (at, again) = (b.scalar(0), b.here());
    body(b, at);
    b.advance(at, step);
    b.branch(at, Condition::AtMost, last, again);
    let beyond = b.int(IntOp::Sub, at, last);
    b.push(Inst::Set { dst: at, value: Int::Reg(last) });
    b.branch(beyond, Condition::NotEqual, step, again);
}
