//! Stochastic rounding, as a rewrite of a rule. The runtime's `rows/stochastic.rs` has the same arithmetic.
//!
//! Each index of a batch has a random word, and each column an odd key. Their product is as uniform as the word,
//! and some of its bits are added to the value before that is rounded.

use super::rule::{Operand, Role, Rule};
use crate::graph::lists::MapEach;
use crate::graph::{Comparison, Graph, Id, Op, Rounding, Ty};

/// Where a term has its random word, in bytes.
pub const NOISE_OFFSET: usize = 20;
/// Added to that word for each parameter, so that two tables round differently.
pub const TABLE_STEP: u32 = 0x9e37_79b9;
const EXPONENT: u32 = f32::INFINITY.to_bits();
const LEAST_NORMAL: f32 = 1.0 / 16384.0;
/// An ulp of `f16`, as a share of the power of two below.
const ULP: f32 = 1.0 / 1024.0;

impl Operand {
    pub fn can_round_stochastically(&self) -> bool {
        self.role == Role::Table && self.is_mutable && self.ty.is_half()
    }
}

impl Rule {
    /// The positions of the columns' keys and of the index's word.
    pub fn noise_operands(&self) -> [usize; 2] {
        [self.operands.len() - 2, self.operands.len() - 1]
    }

    /// `None` if it writes no table of half floats.
    pub fn with_stochastic_rounding(&self) -> Option<Rule> {
        let is_rounded = |at: usize| self.operands[at].can_round_stochastically();
        self.writes.iter().find(|write| is_rounded(write.0))?;
        let mut rule = Rule { is_stochastic: true, ..self.clone() };
        rule.operands.extend([Role::PerCol, Role::Entry].map_each(|role| Operand {
            role,
            ty: Ty::U32,
            is_mutable: false,
        }));
        let [keys, word] =
            rule.noise_operands().map_each(|at| rule.graph.add(Op::Input(at), Ty::U32, &[]));
        for (at, value) in rule.writes.iter_mut().filter(|write| is_rounded(write.0)) {
            let (graph, ty) = (&mut rule.graph, self.operands[*at].ty);
            let word = with_bits(graph, Op::Add, word, TABLE_STEP.wrapping_mul(*at as u32));
            let noise = graph.add(Op::Mul, Ty::U32, &[word, keys]);
            let exact = graph.before_rounding(*value);
            let round = if ty == Ty::Bf16 { round_to_bf16 } else { round_to_f16 };
            let rounded = round(graph, exact, noise);
            *value = graph.cast(rounded, ty);
        }
        Some(rule)
    }
}

/// Adds to the bits that `bf16` drops, and clears them.
fn round_to_bf16(graph: &mut Graph, value: Id, noise: Id) -> Id {
    let (bits, noise) = (graph.bitcast(value, Ty::U32), with_bits(graph, Op::Shr, noise, 16));
    let sum = graph.add(Op::Add, Ty::U32, &[bits, noise]);
    let kept = with_bits(graph, Op::And, sum, u32::MAX << 16);
    let rounded = graph.bitcast(kept, Ty::F32);
    // A carry could make a NaN into a number.
    let is_nan = graph.compare(Comparison::Ne, value, value);
    graph.select(is_nan, value, rounded)
}

/// Counts the value in ulps, adds a random fraction and takes the floor, which is right in any rounding mode. The
/// subnormals have the ulp of the least normal numbers.
fn round_to_f16(graph: &mut Graph, value: Id, noise: Id) -> Id {
    let bits = graph.bitcast(value, Ty::U32);
    let binade = with_bits(graph, Op::And, bits, EXPONENT);
    let binade = with_bits(graph, Op::Max, binade, LEAST_NORMAL.to_bits());
    // Subtracting the bits of powers of two divides them.
    let dividend = graph.bits(Ty::U32, (ULP.recip().to_bits() + 1f32.to_bits()).into());
    let per_ulp = graph.add(Op::Sub, Ty::U32, &[dividend, binade]);
    // Twelve random bits make a number from 1 to 2, whose sum with a whole count of ulps is exact.
    let fraction = with_bits(graph, Op::And, noise, 0xfff << 11);
    let offset = with_bits(graph, Op::Or, fraction, 1f32.to_bits());
    let [binade, per_ulp, offset] =
        [binade, per_ulp, offset].map_each(|bits| graph.bitcast(bits, Ty::F32));
    let ulps = graph.add(Op::MulAdd, Ty::F32, &[value, per_ulp, offset]);
    let ulps = graph.add(Op::Round(Rounding::Down), Ty::F32, &[ulps]);
    let [ulp, less_one] = [ULP, -ULP].map_each(|it| graph.float(Ty::F32, it.into()));
    let significand = graph.add(Op::MulAdd, Ty::F32, &[ulps, ulp, less_one]);
    graph.add(Op::Mul, Ty::F32, &[significand, binade])
}

fn with_bits(graph: &mut Graph, op: Op, word: Id, bits: u32) -> Id {
    let literal = graph.bits(Ty::U32, bits.into());
    graph.add(op, Ty::U32, &[word, literal])
}
