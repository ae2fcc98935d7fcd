//! The integer dot product of a group of weights with a row's activations, for a column in each lane.

use super::codes::Codes;
use super::form::{Form, SEGMENT};
use super::rounded::{CENTRE, CENTRING, GREATEST, NEGATED_SUMS};
use crate::graph::lists::Collect;
use crate::graph::{Id, Op, Ty, Unit};
use crate::ir::{Address, Builder, Class, Reg, Source, Values};
use crate::legalize::Unsupported;
use crate::target::Target;

/// How bytes are multiplied.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// One instruction adds four products to a lane. The weights are of this type.
    Quads(Ty),
    /// One adds two products in 16 bits, if the weights are unsigned and small. Those sums are added up for
    /// as long as they cannot overflow.
    Pairs,
    /// The same, starting from the activations' `centring`. That takes the bias out, so although the sums
    /// may wrap on the way, a whole group ends within 16 bits.
    CentredPairs,
    /// The same for large weights, which pass their signs to the activations.
    SignedPairs,
    /// One adds a product in 16 bits, for half of a register.
    Singles,
}

#[derive(Clone, PartialEq)]
pub struct Multiplier {
    method: Method,
    pub codes: Codes,
    /// What each sum of pairs is worth, as a literal of the codes' graph.
    pub worths: Vec<Id>,
    /// The words whose products can be added in 16 bits.
    short_words: usize,
}

/// A dot product in progress. Each pair is for the nibbles of an operand, or the halves of a register.
#[derive(Clone, Copy, Default)]
pub struct Dot {
    short: [Option<Reg>; 2],
    long: [Option<Reg>; 2],
    words: usize,
}

/// How many sums of so many products fit an `i16`.
fn fitting(products: i32, greatest_weight: i32) -> i32 {
    i32::from(i16::MAX) / (products * greatest_weight.max(1) * GREATEST)
}

impl Multiplier {
    pub fn new(form: &Form, target: Target) -> Result<Self, Unsupported> {
        let has = |op| target.backend().supports(target, op, Ty::I32);
        let (unsigned, signed) = (Codes::unsigned(form), Codes::signed(form));
        let is_centred =
            form.group < SEGMENT && unsigned.bias == CENTRE && unsigned.greatest <= 2 * CENTRE;
        let (method, mut codes) = match () {
            _ if has(Op::DotAdd(Ty::U8, Ty::I8)) => (Method::Quads(Ty::U8), unsigned),
            _ if has(Op::DotAdd(Ty::I8, Ty::I8)) => (Method::Quads(Ty::I8), signed),
            _ if has(Op::ByteProducts { high: false }) => (Method::Singles, signed),
            _ if !has(Op::BytePairProducts) => {
                return Err(Unsupported { op: Op::BytePairProducts, ty: Ty::I16 });
            }
            _ if is_centred => (Method::CentredPairs, unsigned),
            _ if fitting(2, unsigned.greatest) > 0 => (Method::Pairs, unsigned),
            _ if has(Op::TimesSign) => (Method::SignedPairs, signed.with_magnitudes()),
            _ => (Method::Pairs, unsigned.in_nibbles()),
        };
        let (worths, fitting) = match method {
            Method::Quads(_) => (&[][..], i32::MAX),
            Method::Singles => (&[][..], fitting(1, codes.greatest)),
            Method::Pairs => (&[1, 16][..codes.words[0].len()], fitting(2, codes.greatest)),
            Method::CentredPairs => (&[1][..], fitting(2, CENTRE)),
            Method::SignedPairs => (&[1][..], fitting(2, codes.greatest)),
        };
        let worths = worths.iter().map(|&worth| codes.graph.bits(Ty::I16, worth)).collect_vec();
        Ok(Self { method, codes, worths, short_words: 1 << fitting.ilog2() })
    }

    /// How much too large each weight is in the finished dot product.
    pub fn bias(&self) -> i32 {
        if self.method == Method::CentredPairs || self.bias_shift().is_some() {
            0
        } else {
            self.codes.bias
        }
    }

    /// A sum of quads starts from minus the bias times the activations' sum, if a shift can make that.
    fn bias_shift(&self) -> Option<u32> {
        let bias = u32::try_from(self.codes.bias).ok().filter(|bias| bias.is_power_of_two());
        bias.filter(|_| self.is_vnni()).map(u32::ilog2)
    }

    pub fn is_vnni(&self) -> bool {
        self.method == Method::Quads(Ty::U8)
    }

    /// The words that a row takes at a time. `sdot` has the activations of four in one register.
    pub fn words_together(&self) -> usize {
        if self.method == Method::Quads(Ty::I8) { 4 } else { 1 }
    }

    /// So many dot products with one group of the rounded segment at `x`.
    pub fn start(
        &self,
        b: &mut Builder,
        form: &Form,
        (x, group): (Address, usize),
        count: usize,
    ) -> Vec<Dot> {
        let unbiased = self.bias_shift().map(|shift| {
            let negated = b.load(Source::Splat(x.plus(NEGATED_SUMS + form.sum_offset(group)), 4));
            if shift == 0 {
                negated
            } else {
                b.compute(Op::ShlBy(shift), Ty::I32, &[negated.into()])
            }
        });
        let start = |at: usize| {
            let mut dot = Dot::default();
            match (self.method, unbiased) {
                (_, Some(first)) if at > 0 => {
                    let copy = b.reg(Class::Vector);
                    b.assign(copy, first.into());
                    dot.long[0] = Some(copy);
                }
                (_, Some(_)) => dot.long[0] = unbiased,
                (Method::Quads(_), _) => {
                    dot.long[0] = Some(b.compute(Op::Literal(0), Ty::I32, &[]))
                }
                (Method::CentredPairs, _) => {
                    dot.short[0] = Some(b.load(Source::Splat(x.plus(CENTRING + 4 * group), 4)))
                }
                _ => {}
            }
            dot
        };
        (0..count).map(start).collect_vec()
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
        if dot.words > 0 && dot.words.is_multiple_of(self.short_words) {
            self.widen(b, dot, constants);
        }
        dot.words += 1;
        match (self.method, dot.long[0]) {
            (Method::Quads(ty), Some(sum)) => {
                b.compute_into(sum, Op::DotAdd(ty, Ty::I8), Ty::I32, &[weights[0], x, sum.into()]);
            }
            (Method::Singles, _) => {
                for (short, high) in dot.short.iter_mut().zip([false, true]) {
                    let op = Op::ByteProducts { high };
                    match *short {
                        Some(sum) => b.compute_into(sum, op, Ty::I16, &[weights[0], x, sum.into()]),
                        None => *short = Some(b.compute(op, Ty::I16, &[weights[0], x])),
                    }
                }
            }
            (Method::SignedPairs, _) => {
                let x = b.compute(Op::TimesSign, Ty::I8, &[x, weights[0]]).into();
                let products = b.compute(Op::BytePairProducts, Ty::I16, &[weights[1], x]);
                accumulate(b, &mut dot.short[0], products, Ty::I16);
            }
            _ => {
                for (short, &part) in dot.short.iter_mut().zip(weights) {
                    let products = b.compute(Op::BytePairProducts, Ty::I16, &[part, x]);
                    accumulate(b, short, products, Ty::I16);
                }
            }
        }
    }

    fn widen(&self, b: &mut Builder, dot: &mut Dot, constants: &Values) {
        for (at, short) in std::mem::take(&mut dot.short).into_iter().flatten().enumerate() {
            let (long, sums) = match self.worths.get(at) {
                Some(&worth) => {
                    let worth = b.evaluate(&mut constants.clone(), worth);
                    (0, b.compute(Op::PairProducts, Ty::I32, &[short.into(), worth]))
                }
                None => (at, b.compute(Op::PairSums, Ty::I32, &[short.into()])),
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
            _ => unreachable!("a group has words"),
        }
    }
}

fn accumulate(b: &mut Builder, sum: &mut Option<Reg>, term: Reg, ty: Ty) {
    match *sum {
        Some(sum) => b.compute_into(sum, Op::Add, ty, &[sum.into(), term.into()]),
        None => *sum = Some(term),
    }
}
