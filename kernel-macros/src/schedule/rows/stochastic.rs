//! Stochastic rounding, as a rewrite of a rule. The runtime's `rows/stochastic.rs` has the same arithmetic.
//!
//! A random fraction of an ulp is added to a value's magnitude, and the sum is rounded toward zero. Each index
//! brings a row of such fractions, so the routine computes no random numbers.

use super::rule::{Operand, Role, Rule};
use crate::graph::lists::MapEach;
use crate::graph::{Graph, Id, Op, Ty};

const SIGN_AND_EXPONENT: u32 = f32::NEG_INFINITY.to_bits();
const LEAST_NORMAL_F16: f32 = 1.0 / 16384.0;
/// The noise is in ulps of `f16`, which has three bits more.
const ULPS_OF_F16_IN_BF16: f64 = 8.0;

impl Operand {
    pub fn can_round_stochastically(&self) -> bool {
        self.role == Role::Table && self.is_mutable && self.ty.is_half()
    }
}

impl Rule {
    /// The position of the row of noise.
    pub fn noise_operand(&self) -> usize {
        self.operands.len() - 1
    }

    /// `None` if it writes no table of half floats.
    pub fn with_stochastic_rounding(&self) -> Option<Rule> {
        let is_rounded = |at: usize| self.operands[at].can_round_stochastically();
        self.writes.iter().find(|write| is_rounded(write.0))?;
        let mut rule = Rule { is_stochastic: true, ..self.clone() };
        rule.operands.push(Operand { role: Role::PerCol, ty: Ty::F32, is_mutable: false });
        let noise = rule.graph.add(Op::Input(rule.noise_operand()), Ty::F32, &[]);
        for (at, value) in rule.writes.iter_mut().filter(|write| is_rounded(write.0)) {
            let exact = rule.graph.before_rounding(*value);
            *value = round(&mut rule.graph, exact, noise, self.operands[*at].ty);
        }
        Some(rule)
    }
}

/// The sum is exact but for bits far below an ulp, so the rounding mode does not matter.
fn round(graph: &mut Graph, value: Id, mut noise: Id, to: Ty) -> Id {
    let mut binade = with_bits(graph, (Op::And, Ty::U32), value, SIGN_AND_EXPONENT);
    if to == Ty::F16 {
        // The subnormals have the ulp of the least normal numbers. An unsigned maximum raises only
        // positive floats, and a signed one only negative floats.
        let [positive, negative] = [LEAST_NORMAL_F16, -LEAST_NORMAL_F16].map_each(f32::to_bits);
        binade = with_bits(graph, (Op::Max, Ty::U32), binade, positive);
        binade = with_bits(graph, (Op::Max, Ty::I32), binade, negative);
    } else {
        let ratio = graph.float(Ty::F32, ULPS_OF_F16_IN_BF16);
        noise = graph.add(Op::Mul, Ty::F32, &[noise, ratio]);
    }
    let binade = graph.bitcast(binade, Ty::F32);
    let sum = graph.add(Op::MulAdd, Ty::F32, &[binade, noise, value]);
    graph.add(Op::CastTowardZero, to, &[sum])
}

fn with_bits(graph: &mut Graph, (op, ty): (Op, Ty), value: Id, bits: u32) -> Id {
    let operands = [graph.bitcast(value, ty), graph.bits(ty, bits.into())];
    graph.add(op, ty, &operands)
}
