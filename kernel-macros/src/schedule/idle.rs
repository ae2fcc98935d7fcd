//! What a tile computes in the lanes past the edge of C.
//!
//! Those lanes are never stored, but they raise floating-point flags as any others do, and a host
//! may warn of a flag or trap on it. Zeros there would make `0 × ∞` of an infinity in the other
//! operand.

use crate::graph::{Graph, Id, Op, Ty};
use crate::ir::{Builder, Constant, Reg, Run, Source};
use crate::target::Target;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IdleLanes {
    /// The step multiplies no floats, so zeros do no harm.
    Zeros,
    /// They repeat the work of the vector's first lane, at the cost of a few instructions a step.
    Copies,
    /// Their accumulators start as NaN, which costs nothing in the loop over k.
    Nans,
}

impl IdleLanes {
    /// For a legalised step that takes `acc` to `next`.
    pub fn of(graph: &Graph, [acc, next]: [Id; 2], target: Target) -> Self {
        let multiplies = |id: &Id| {
            let node = &graph[*id];
            node.ty.is_float() && matches!(node.op, Op::Mul | Op::MulAdd | Op::Div | Op::Sqrt)
        };
        let root = &graph[next];
        let is_fused_sum = root.op == Op::MulAdd && root.args[2] == acc && !root.ty.is_half();
        match graph.reachable(&[next]).into_iter().find(multiplies) {
            None => IdleLanes::Zeros,
            Some(first)
                if first == next && is_fused_sum && target.backend().nan_addend_is_silent() =>
            {
                IdleLanes::Nans
            }
            Some(_) => IdleLanes::Copies,
        }
    }

    /// A run of the vector operand, or of accumulators to resume from.
    pub fn source(self, run: Run) -> Source {
        if self == IdleLanes::Copies { run.padded() } else { Source::Run(run) }
    }
}

/// Sets every bit of the lanes that `tail` leaves out, in each of `accs`, which makes a quiet NaN.
pub fn fill_with_nans(b: &mut Builder, accs: impl Iterator<Item = Reg>, ty: Ty, tail: Reg) {
    let target = b.target();
    let address = b.constants(&vec![Constant::Bits(u64::MAX); target.vector_bytes / 8]);
    let (element_bytes, elements) = (ty.bytes(), target.lanes(ty.bytes()));
    let ones = |tail| Source::Run(Run { address, element_bytes, elements, tail });
    let idle = b.compute(Op::Xor, ty, &[ones(Some(tail)), ones(None)]);
    accs.for_each(|acc| b.compute_into(acc, Op::Or, ty, &[acc.into(), idle.into()]));
}
