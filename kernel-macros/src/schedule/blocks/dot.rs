//! The integer dot product of a group of weights with a row's activations, for a column in each lane.

use super::codes::Codes;
use super::form::Form;
use crate::graph::{Id, Op, Ty, Unit};
use crate::ir::{Builder, Reg, Source, Values};
use crate::legalize::Unsupported;
use crate::target::Target;

/// Activations are never -128.
const GREATEST_ACTIVATION: i32 = 127;

/// How a target multiplies bytes, best first.
#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// One instruction adds four products to a lane. The weights are of this type.
    Quads(Ty),
    /// One adds two products in 16 bits. Those sums are added up for as long as they cannot overflow.
    Pairs,
    /// One adds a product in 16 bits, for half of a register.
    Singles,
}

#[derive(Clone, PartialEq)]
pub struct Multiplier {
    pub method: Method,
    pub codes: Codes,
    /// What each part of an operand is worth, as a literal of the codes' graph. Only pairs have these.
    pub worths: Vec<Id>,
    /// The words whose products can be added in 16 bits.
    short_words: usize,
}

/// A dot product in progress. Each pair is for the parts of an operand, or the halves of a register.
#[derive(Clone, Copy, Default)]
pub struct Dot {
    short: [Option<Reg>; 2],
    long: [Option<Reg>; 2],
    words: usize,
}

impl Multiplier {
    pub fn new(form: &Form, target: Target) -> Result<Self, Unsupported> {
        let choices = [
            (Op::DotAdd(Ty::U8, Ty::I8), Method::Quads(Ty::U8)),
            (Op::DotAdd(Ty::I8, Ty::I8), Method::Quads(Ty::I8)),
            (Op::BytePairProducts, Method::Pairs),
            (Op::ByteProducts { high: false }, Method::Singles),
        ];
        let (_, method) = choices
            .into_iter()
            .find(|&(op, _)| target.backend().supports(target, op, Ty::I32))
            .ok_or(Unsupported { op: Op::BytePairProducts, ty: Ty::I16 })?;

        let is_signed = matches!(method, Method::Quads(Ty::I8) | Method::Singles);
        let mut codes = if is_signed { Codes::signed(form) } else { Codes::unsigned(form) };
        let products = if method == Method::Pairs { 2 } else { 1 };
        let fitting = |codes: &Codes| {
            i32::from(i16::MAX) / (products * codes.greatest.max(1) * GREATEST_ACTIVATION)
        };
        let mut worths = Vec::new();
        if method == Method::Pairs {
            if fitting(&codes) == 0 {
                codes = codes.in_nibbles();
            }
            let parts = &[1, 16][..codes.words[0].len()];
            worths.extend(parts.iter().map(|&worth| codes.graph.bits(Ty::I16, worth)));
        }
        let short_words = (1 << fitting(&codes).max(1).ilog2()).min(form.group / 4);
        Ok(Self { method, codes, worths, short_words })
    }

    /// The words that a row takes at a time. `sdot` has the activations of four in one register.
    pub fn words_together(&self) -> usize {
        if self.method == Method::Quads(Ty::I8) { 4 } else { 1 }
    }

    /// Adds the products of one word. `constants` are values of the codes' graph.
    pub fn add(
        &self,
        b: &mut Builder,
        dot: &mut Dot,
        (weights, x): (&[Source], Source),
        constants: &Values,
    ) {
        // By now the other rows have had a turn, so these sums need not be waited for.
        if dot.words.is_multiple_of(self.short_words) {
            self.widen(b, dot, constants);
        }
        dot.words += 1;
        match self.method {
            Method::Quads(ty) => {
                let sum =
                    *dot.long[0].get_or_insert_with(|| b.compute(Op::Literal(0), Ty::I32, &[]));
                b.compute_into(sum, Op::DotAdd(ty, Ty::I8), Ty::I32, &[weights[0], x, sum.into()]);
            }
            Method::Pairs => {
                for (short, &part) in dot.short.iter_mut().zip(weights) {
                    let products = b.compute(Op::BytePairProducts, Ty::I16, &[part, x]);
                    accumulate(b, short, products, Ty::I16);
                }
            }
            Method::Singles => {
                for (short, high) in dot.short.iter_mut().zip([false, true]) {
                    let (op, factors) = (Op::ByteProducts { high }, [weights[0], x]);
                    match *short {
                        Some(sum) => b.compute_into(sum, op, Ty::I16, &[factors[0], x, sum.into()]),
                        None => *short = Some(b.compute(op, Ty::I16, &factors)),
                    }
                }
            }
        }
    }

    fn widen(&self, b: &mut Builder, dot: &mut Dot, constants: &Values) {
        for (at, short) in std::mem::take(&mut dot.short).into_iter().flatten().enumerate() {
            let (long, sums) = if self.method == Method::Pairs {
                let worth = b.evaluate(&mut constants.clone(), self.worths[at]);
                (0, b.compute(Op::PairProducts, Ty::I32, &[short.into(), worth]))
            } else {
                (at, b.compute(Op::PairSums, Ty::I32, &[short.into()]))
            };
            accumulate(b, &mut dot.long[long], sums, Ty::I32);
        }
    }

    /// The sum for each column, once every word of the group has been added.
    pub fn finish(&self, b: &mut Builder, mut dot: Dot, constants: &Values) -> Reg {
        self.widen(b, &mut dot, constants);
        match dot.long {
            [Some(sum), None] => sum,
            // Each half has two sums for each of its columns.
            [Some(low), Some(high)] => {
                let halves = [false, true].map(|odd| {
                    let op = Op::Unzip { unit: Unit::Lane, odd };
                    b.compute(op, Ty::I32, &[low.into(), high.into()]).into()
                });
                b.compute(Op::Add, Ty::I32, &halves)
            }
            _ => unreachable!("a group is a whole number of short sums"),
        }
    }
}

fn accumulate(b: &mut Builder, sum: &mut Option<Reg>, term: Reg, ty: Ty) {
    match *sum {
        Some(sum) => b.compute_into(sum, Op::Add, ty, &[sum.into(), term.into()]),
        None => *sum = Some(term),
    }
}
