//! Square roots on the multiply-add units.
//!
//! An optimiser takes a root and then divides, and one slow unit does both. Refining an estimate
//! takes some of the load off that unit.

use crate::graph::lists::{Collect, MapEach};
use crate::graph::{Comparison, Op, Ty};
use crate::ir::{Builder, Constant, Inst, Reg, Source};
use crate::target::Target;

/// From an estimate this good, the refined root is the correctly rounded one. The tests try
/// every significand.
const EXACT_BITS: u32 = 14;
const FAST_BITS: u32 = 11;
/// 2⁻³⁹. The residual of a smaller root may be denormal.
const LEAST_ROOT: f32 = 1.0 / (1u64 << 39) as f32;

#[derive(Clone, Copy)]
pub struct Root {
    estimate: Op,
    is_exact: bool,
}

impl Root {
    /// `None` where the target's own instruction is the only way.
    pub fn choose(target: Target, fast_math: bool) -> Option<Root> {
        let estimate = Op::RootEstimate(if fast_math { FAST_BITS } else { EXACT_BITS });
        let supports = |op| target.backend().supports(target, op, Ty::F32);
        let root = Root { estimate, is_exact: !fast_math };
        [estimate, Op::MulAdd, Op::MulSub].into_iter().all(supports).then_some(root)
    }

    /// The root of each of `squares`, with their steps interleaved: one step of Goldschmidt's
    /// iteration, and then Markstein's correction for the last bit.
    pub fn of(self, b: &mut Builder, squares: &[Source]) -> Vec<Reg> {
        if squares.is_empty() {
            return Vec::new();
        }
        let [half, minus_half, least] = [0.5, -0.5, LEAST_ROOT].map_each(|number| {
            let address = b.constants(&[Constant::literal(Ty::F32, number.to_bits().into())]);
            vec![Source::Splat(address, 4); squares.len()]
        });
        let squares = squares.iter().map(|&square| b.load(square).into()).collect_vec();
        let reciprocals = each(b, self.estimate, &[&squares]);
        let roots = each(b, Op::Mul, &[&squares, &reciprocals]);
        let slopes = each(b, Op::Mul, &[&reciprocals, &minus_half]);
        let halves = half.iter().map(|&half| b.load(half).into()).collect_vec();
        let errors = each(b, Op::MulAdd, &[&roots, &slopes, &halves]);
        add_products(b, &roots, [&roots, &errors]);
        if self.is_exact {
            add_products(b, &slopes, [&slopes, &errors]);
            let residuals = each(b, Op::MulSub, &[&roots, &roots, &squares]);
            add_products(b, &roots, [&residuals, &slopes]);
        }

        // Zero and infinity have become NaN. A coarse estimate takes a denormal for zero, which
        // may give infinity; a fine one does not, but the correction needs a normal residual.
        let differ = Op::Compare(Comparison::Ne, Ty::F32);
        let failures = if self.is_exact {
            let raised = each(b, Op::MaxOrSecond, &[&roots, &least]);
            each(b, differ, &[&raised, &roots])
        } else {
            let zero_or_nan = each(b, Op::Sub, &[&roots, &roots]);
            each(b, differ, &[&zero_or_nan, &zero_or_nan])
        };
        redo_if_any(b, failures, &roots, &squares);
        roots.into_iter().map(|root| b.load(root)).collect_vec()
    }
}

/// `op` on the first of each list of operands, then on the second, and so on.
fn each(b: &mut Builder, op: Op, operands: &[&[Source]]) -> Vec<Source> {
    let ty = if let Op::Compare(..) = op { Ty::Bool } else { Ty::F32 };
    let compute = |at| {
        let args = operands.iter().map(|list| list[at]).collect_vec();
        b.compute(op, ty, &args).into()
    };
    (0..operands[0].len()).map(compute).collect_vec()
}

fn add_products(b: &mut Builder, sums: &[Source], [xs, ys]: [&[Source]; 2]) {
    for ((&sum, &x), &y) in sums.iter().zip(xs).zip(ys) {
        let in_place = b.load(sum);
        b.compute_into(in_place, Op::MulAdd, Ty::F32, &[x, y, sum]);
    }
}

/// Takes the target's own roots if any lane failed.
fn redo_if_any(b: &mut Builder, failures: Vec<Source>, roots: &[Source], squares: &[Source]) {
    let either = |any, failure| b.compute(Op::Or, Ty::Bool, &[any, failure]).into();
    let any = failures.into_iter().reduce(either).expect("there is a root");
    let (mask, slow, done) = (b.load(any), b.label(), b.label());
    b.push(Inst::BranchIfAny { mask, to: slow });
    b.push(Inst::Jump(done));
    b.place(slow);
    for (&root, &square) in roots.iter().zip(squares) {
        let in_place = b.load(root);
        b.compute_into(in_place, Op::Sqrt, Ty::F32, &[square]);
    }
    b.place(done);
}
