//! Stochastic rounding, as a rewrite of a rule. The runtime's `rows/stochastic.rs` has the same arithmetic.
//!
//! Each index of a batch has a random word, and each column an odd key. Their product is as uniform as the word,
//! so its top bits are added to the bits that the narrow type drops, which are then cleared.

use super::rule::{Operand, Role, Rule};
use crate::graph::lists::MapEach;
use crate::graph::{Comparison, Graph, Id, Op, Ty};

/// Where a term has its random word, in bytes.
pub const NOISE_OFFSET: usize = 20;
/// Added to that word for each parameter, so that two tables round differently.
pub const TABLE_STEP: u32 = 0x9e37_79b9;
const LEAST_NORMAL_F16: f64 = 1.0 / (1 << 14) as f64;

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
            let rounded = round(graph, exact, noise, ty);
            *value = graph.cast(rounded, ty);
        }
        Some(rule)
    }
}

/// An `f32` that `ty` holds exactly, unless it is too large.
fn round(graph: &mut Graph, value: Id, noise: Id, ty: Ty) -> Id {
    let rounded = if ty == Ty::Bf16 {
        drop_bits(graph, value, noise, 16)
    } else {
        // The subnormals are as far apart as the least normal numbers, so they are rounded among those.
        let magnitude = graph.add(Op::Abs, Ty::F32, &[value]);
        let [least, zero] = [LEAST_NORMAL_F16, 0.0].map_each(|number| graph.float(Ty::F32, number));
        let is_subnormal = graph.compare(Comparison::Lt, magnitude, least);
        let shift = graph.select(is_subnormal, least, zero);
        let shifted = graph.add(Op::Add, Ty::F32, &[magnitude, shift]);
        let shifted = drop_bits(graph, shifted, noise, 13);
        let magnitude = graph.add(Op::Sub, Ty::F32, &[shifted, shift]);
        graph.add(Op::CopySign, Ty::F32, &[magnitude, value])
    };
    // A carry could make a NaN into a number.
    let is_nan = graph.compare(Comparison::Ne, value, value);
    graph.select(is_nan, value, rounded)
}

fn drop_bits(graph: &mut Graph, value: Id, noise: Id, count: u32) -> Id {
    let (bits, noise) =
        (graph.bitcast(value, Ty::U32), with_bits(graph, Op::Shr, noise, 32 - count));
    let sum = graph.add(Op::Add, Ty::U32, &[bits, noise]);
    let kept = with_bits(graph, Op::And, sum, u32::MAX << count);
    graph.bitcast(kept, Ty::F32)
}

fn with_bits(graph: &mut Graph, op: Op, word: Id, bits: u32) -> Id {
    let literal = graph.bits(Ty::U32, bits.into());
    graph.add(op, Ty::U32, &[word, literal])
}
