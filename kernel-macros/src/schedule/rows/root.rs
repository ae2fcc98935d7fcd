//! Square roots on the multiply-add units.
//!
//! An optimiser takes a root and then divides, and one slow unit does both. Refining an estimate
//! leaves that unit to the division, which about halves the time.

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

    /// One step of Goldschmidt's iteration, and then Markstein's correction for the last bit.
    pub fn of(self, b: &mut Builder, square: Source) -> Reg {
        let [half, minus_half, least] = [0.5, -0.5, LEAST_ROOT].map(|number| {
            Source::Splat(b.constants(&[Constant::literal(Ty::F32, number.to_bits().into())]), 4)
        });
        let square = b.load(square).into();
        let reciprocal = b.compute(self.estimate, Ty::F32, &[square]).into();
        let root = b.compute(Op::Mul, Ty::F32, &[square, reciprocal]);
        let slope = b.compute(Op::Mul, Ty::F32, &[reciprocal, minus_half]);
        let error = b.compute(Op::MulAdd, Ty::F32, &[root.into(), slope.into(), half]);
        let add_product = |b: &mut Builder, sum: Reg, factors: [Reg; 2]| {
            b.compute_into(
                sum,
                Op::MulAdd,
                Ty::F32,
                &[factors[0], factors[1], sum].map(Source::Reg),
            );
        };
        add_product(b, root, [root, error]);
        if self.is_exact {
            add_product(b, slope, [slope, error]);
            let residual = b.compute(Op::MulSub, Ty::F32, &[root.into(), root.into(), square]);
            add_product(b, root, [residual, slope]);
        }

        // Zero, infinity and whatever the estimate took for either have become NaN.
        let raised = b.compute(Op::MaxOrSecond, Ty::F32, &[root.into(), least]).into();
        let differ = Op::Compare(Comparison::Ne, Ty::F32);
        let failed = b.compute(differ, Ty::Bool, &[raised, root.into()]);
        let (slow, done) = (b.label(), b.label());
        b.push(Inst::BranchIfAny { mask: failed, to: slow });
        b.push(Inst::Jump(done));
        b.place(slow);
        b.compute_into(root, Op::Sqrt, Ty::F32, &[square]);
        b.place(done);
        root
    }
}
