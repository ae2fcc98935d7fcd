//! A block whose k is so short that a tile would spend most of its time starting and ending.
//!
//! It takes a few columns at a time. Their scalars stay in registers, and it goes down all the rows, so it writes C
//! along its lines. The last rows overlap those before, and are computed twice, alike. The
//! runtime's `Kernel::shallow` documents the contract.

use super::step::Step;
use super::tile::ARGS;
use crate::graph::lists::Collect;
use crate::ir::{Address, Builder, Class, Condition, Inst, Int, IntOp, Pool, Reg, Routine, Source};
use crate::target::Target;

const MOST_STEPS: usize = 4;
/// The vectors that are in registers at once, and the columns. The first of those needs 32 registers.
const VECTORS: usize = 2;
const COLUMNS: [usize; 3] = [4, 2, 1];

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
    let (field, bytes, target) = (ARGS.at(args), step.acc_type.bytes(), b.target());
    let (invariants, vector_bytes) = (step.invariants(b), target.lanes(bytes) * bytes);
    let [v, last_rows] = ["v", "tail"].map(|name| b.scalar(field(name)));
    let mut v = vec![v];
    (1..k).for_each(|at| v.push(b.int(IntOp::Add, v[at - 1], field("v_step"))));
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
        let stride = b.scalar(field("to_stride"));
        overlapping(b, VECTORS * vector_bytes, last_rows, &|b, offset| {
            let runs = |b: &mut Builder, first: Address| {
                (0..VECTORS)
                    .map(|at| step.run(b, first.plus(at * vector_bytes), bytes, None))
                    .collect_vec()
            };
            let accs = (0..VECTORS * columns).map(|_| b.reg(Class::Vector)).collect_vec();
            step.reset(b, &accs);
            for (&line, scalars) in v.iter().zip(scalars.chunks(columns)) {
                let first = b.sum_as_address(line, offset);
                let vectors = runs(b, first).into_iter().map(Source::Run).collect_vec();
                let mut scalars = scalars.iter();
                let next = |_: &mut Builder| (*scalars.next().expect("each column has one")).into();
                step.apply(b, (&step.update, &invariants), (&accs, &[]), &vectors, next);
            }
            let mut line = to;
            for (at, accs) in accs.chunks(VECTORS).enumerate() {
                line = b.int(IntOp::Add, line, if at == 0 { offset } else { stride });
                runs(b, line.at(0))
                    .into_iter()
                    .zip(accs)
                    .for_each(|(run, &acc)| step.store(b, acc, run));
            }
        });
    };

    // A load of `V` that straddles two cache lines is slow, so from two steps up more columns share each.
    let needed = (k + VECTORS) * COLUMNS[0] + VECTORS;
    let is_wide = k > 1 && needed < target.backend().registers(target, Class::Vector).len();
    let (column, left) = (b.scalar(0), b.scalar(field("columns")));
    for &columns in &COLUMNS[usize::from(!is_wide)..] {
        b.count_down(left, columns, |b| {
            go_down(b, column, columns);
            b.advance(column, columns);
        });
    }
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
