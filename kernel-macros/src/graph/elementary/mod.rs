//! `exp`, `ln`, `sin` and their kin, spelled out in the graph's plain operations.
//!
//! Each is within 3 ulp (5 for a large power of an `f32`), has no branch and no table, and rounds alike on every ISA.

mod power;
mod trigonometry;

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::{Comparison, Graph, Id, Op, Ty};
use crate::graph::lists::{Collect, MapEach};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elementary {
    Exp,
    Ln,
    Tanh,
    Erf,
    Exp2,
    ExpM1,
    Ln1p,
    Sin,
    Cos,
}

/// What the algorithms need to know of a float type.
#[derive(Clone, Copy)]
struct Precision {
    fraction_bits: u32,
    bias: u64,
    /// ln 2 as a sum. Any exponent times the first part is exact, fused or not.
    ln_2: [f64; 2],
    /// Beyond this, `exp` is zero or infinite.
    exp_limit: f64,
    /// Beyond these, the functions round to ±1.
    tanh_limit: f64,
    erf_limit: f64,
    /// The terms of each Taylor series that are above the rounding error.
    exp_degree: u32,
    ln_terms: u32,
    sine_terms: u32,
    /// π/2 as a sum, and the largest argument that it reduces accurately.
    half_pi: [f64; 3],
    angle_limit: f64,
    /// `P`, lowest power first, with `ln erfc(-y) = y + y P(y)` for `y` in `-erf_limit..=0`:
    /// a Remez fit, weighted by the relative error that it causes in `erf`.
    erf: &'static [f64],
    /// `P`, lowest power first, with `2ᶠ = 1 + f P(f)` for `|f| <= ½`: a Chebyshev fit.
    exp2: &'static [f64],
}

const SINGLE: Precision = Precision {
    fraction_bits: 23,
    bias: 127,
    ln_2: [0.693145751953125, 1.4286068203094173e-6],
    exp_limit: 104.0,
    tanh_limit: 10.0,
    erf_limit: 4.0,
    exp_degree: 7,
    ln_terms: 4,
    sine_terms: 5,
    half_pi: [1.5707963705062866, -4.371138828673793e-8, -1.7151245100058819e-15],
    angle_limit: (1u64 << 21) as f64,
    erf: &[
        1.28379211e-1,
        -6.36616468e-1,
        1.02814414e-1,
        1.93217155e-2,
        2.05715653e-4,
        -1.25174655e-3,
        -3.8100034e-4,
        -4.07078369e-5,
    ],
    exp2: &[LN_2, 2.40226508e-1, 5.55035711e-2, 9.61808256e-3, 1.33908634e-3, 1.54531629e-4],
};

const DOUBLE: Precision = Precision {
    fraction_bits: 52,
    bias: 1023,
    ln_2: [0.6931471803691238, 1.9082149292705877e-10],
    exp_limit: 746.0,
    tanh_limit: 20.0,
    erf_limit: 6.0,
    exp_degree: 13,
    ln_terms: 9,
    sine_terms: 9,
    half_pi: [std::f64::consts::FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33],
    angle_limit: (1u64 << 45) as f64,
    erf: &[
        1.2837916709551256e-1,
        -6.36619772367591e-1,
        1.0277260330131247e-1,
        1.9128446993022498e-2,
        -2.091948548437097e-4,
        -1.6962076769846044e-3,
        -5.901324665559562e-4,
        -2.5904630252692898e-5,
        6.442013061932828e-5,
        2.9574996181937825e-5,
        3.1686575204016265e-6,
        -3.1341572066341337e-6,
        -2.0382981858196853e-6,
        -5.714499859900614e-7,
        -1.2187507732592294e-8,
        6.550994818332335e-8,
        3.4502158752398685e-8,
        1.0749303450499464e-8,
        2.3550920370183613e-9,
        3.7514373947614463e-10,
        4.290177456761309e-11,
        3.354332691830382e-12,
        1.609551469675786e-13,
        3.579106322365286e-15,
    ],
    exp2: &[
        LN_2,
        2.4022650695910097e-1,
        5.55041086648216e-2,
        9.618129107606888e-3,
        1.3333558146416936e-3,
        1.540353044173605e-4,
        1.525273382983612e-5,
        1.321544258792169e-6,
        1.0178062445845774e-7,
        7.072585949269223e-9,
        4.4549605981865186e-10,
    ],
};

impl Graph {
    /// `function` of an `f32` or `f64`.
    pub fn elementary(&mut self, function: Elementary, x: Id) -> Id {
        self.formula(x, None).elementary(function, x)
    }

    pub fn powf(&mut self, base: Id, exponent: Id) -> Id {
        self.formula(base, None).powf(base, exponent)
    }

    /// For code that can branch: some conditions that nearly all arguments meet, and a shorter formula that
    /// gives the same bits where they all hold. With no `function` it is `powf`.
    pub fn shortcut(&mut self, function: Option<Elementary>, args: &[Id]) -> (Vec<Id>, Id) {
        let mut formula = self.formula(args[0], Some(Vec::new()));
        let value = match function {
            Some(function) => formula.elementary(function, args[0]),
            None => formula.powf(args[0], args[1]),
        };
        (formula.assumed.unwrap_or_default(), value)
    }

    fn formula(&mut self, x: Id, assumed: Option<Vec<Id>>) -> Formula<'_> {
        let ty = self[x].ty;
        Formula {
            graph: self,
            ty,
            precision: if ty == Ty::F32 { &SINGLE } else { &DOUBLE },
            assumed,
        }
    }
}

fn inverse_factorial(k: u32) -> f64 {
    1.0 / (1..=k).map(f64::from).product::<f64>()
}

struct Formula<'g> {
    graph: &'g mut Graph,
    ty: Ty,
    precision: &'static Precision,
    /// In a shortcut, the conditions so far.
    assumed: Option<Vec<Id>>,
}

/// A node, or a number to make one of.
trait Operand {
    fn node(self, formula: &mut Formula) -> Id;
}

impl Operand for Id {
    fn node(self, _: &mut Formula) -> Id {
        self
    }
}

impl Operand for f64 {
    fn node(self, formula: &mut Formula) -> Id {
        formula.graph.float(formula.ty, self)
    }
}

/// Bits, as an unsigned integer of the float's size.
impl Operand for u64 {
    fn node(self, formula: &mut Formula) -> Id {
        formula.graph.bits(formula.ty.unsigned(), self)
    }
}

impl Formula<'_> {
    fn elementary(&mut self, function: Elementary, x: Id) -> Id {
        match function {
            Elementary::Exp => self.exp(x),
            Elementary::Ln => self.ln(x),
            Elementary::Tanh => self.tanh(x),
            Elementary::Erf => self.erf(x),
            Elementary::Exp2 => self.exp2(x),
            Elementary::ExpM1 => self.exp_m1(x),
            Elementary::Ln1p => self.ln_1p(x),
            Elementary::Sin => self.sin(x),
            Elementary::Cos => self.cos(x),
        }
    }

    fn exp(&mut self, x: Id) -> Id {
        let x = self.limit_exponent(x, 1.0);
        let (exponent, n) = self.multiple_of_ln_2(x, 2 * self.precision.bias);
        let r = self.exact_remainder(x, n);
        self.scaled(exponent, |formula| formula.small_exp_m1(r))
    }

    fn exp2(&mut self, x: Id) -> Id {
        let (x, Precision { exp2, bias, .. }) = (self.limit_exponent(x, LOG2_E), *self.precision);
        let (exponent, n) = self.nearest_multiple(x, 1.0, 2 * bias);
        let fraction = self.op(Op::Sub, x, n);
        self.scaled(exponent, |formula| {
            let series = formula.balanced_polynomial(fraction, exp2);
            formula.op(Op::Mul, fraction, series)
        })
    }

    /// Keeps an exponent, of so many units for each of `exp`'s, where its power is zero or infinite at
    /// worst. A shortcut assumes that the power is normal.
    fn limit_exponent(&mut self, x: Id, units: f64) -> Id {
        let Precision { exp_limit, bias, .. } = *self.precision;
        if self.is_shortcut() {
            let size = self.unary(Op::Abs, x);
            self.assume_less(size, (bias - 3) as f64 * LN_2 * units);
            return x;
        }
        let x = self.at_least(x, -exp_limit * units);
        self.at_most(x, exp_limit * units)
    }

    fn is_shortcut(&self) -> bool {
        self.assumed.is_some()
    }

    fn assume_less(&mut self, value: Id, limit: impl Operand) {
        let holds = self.compare(Comparison::Lt, value, limit);
        self.assumed.iter_mut().for_each(|conditions| conditions.push(holds));
    }

    /// `2 (h (eʳ - 1) + (h - ½))` for `h = 2ⁿ⁻¹`, which is in range even if 2ⁿ is not.
    fn exp_m1(&mut self, x: Id) -> Id {
        let Precision { tanh_limit, bias, .. } = *self.precision;
        let limited = self.at_least(x, -2.0 * tanh_limit);
        let limited = self.at_most(limited, (bias as f64 + 1.25) * LN_2);
        let (exponent, n) = self.multiple_of_ln_2(limited, bias - 1);
        let r = self.exact_remainder(limited, n);
        let (growth, half) = (self.small_exp_m1(r), self.power_of_two(exponent));
        let whole = self.op(Op::Sub, half, 0.5);
        let halved = self.mul_add(half, growth, whole);
        let scaled = self.op(Op::Add, halved, halved);
        // Halving would round a subnormal.
        let is_small = self.compare(Comparison::Eq, n, 0.0);
        let result = self.select(is_small, growth, scaled);
        self.op(Op::CopySign, result, x)
    }

    /// `ln u` for `u = 1 + x`, and what the rounding of `u` took from it.
    fn ln_1p(&mut self, x: Id) -> Id {
        let u = self.op(Op::Add, x, 1.0);
        let (ln, kept) = (self.ln(u), self.op(Op::Sub, u, 1.0));
        let lost = self.op(Op::Sub, x, kept);
        let correction = self.op(Op::Div, lost, u);
        // It is NaN where `u` is zero or infinite, and there is nothing to correct.
        let is_number = self.compare(Comparison::Eq, correction, correction);
        let correction = self.select(is_number, correction, 0.0);
        let result = self.op(Op::Add, ln, correction);
        self.op(Op::CopySign, result, x)
    }

    /// `2ⁿ (1 + growth)`, given `n` plus twice the bias in the low bits of `exponent`.
    fn scaled(&mut self, exponent: Id, growth: impl FnOnce(&mut Self) -> Id) -> Id {
        if self.is_shortcut() {
            let biased = self.op(Op::Sub, exponent, self.precision.bias);
            let (whole, growth) = (self.power_of_two(biased), growth(self));
            return self.mul_add(whole, growth, whole);
        }
        // 2ⁿ may be out of range where the result is not, so it is applied in two halves.
        let first = self.op(Op::Shr, exponent, 1);
        let second = self.op(Op::Sub, exponent, first);
        let [first, second] = [first, second].map_each(|half| self.power_of_two(half));
        let growth = growth(self);
        let partial = self.mul_add(first, growth, first);
        self.op(Op::Mul, partial, second)
    }

    /// `e` and `m` for a positive `x = 2ᵉ m`, with `m` near 1. A shortcut assumes that `x` is normal.
    fn split(&mut self, x: Id) -> (Id, Id) {
        let Precision { fraction_bits, bias, .. } = *self.precision;
        let unit = 1u64 << fraction_bits;
        if self.is_shortcut() {
            let bits = self.as_bits(x);
            let above_least = self.op(Op::Sub, bits, unit);
            self.assume_less(above_least, 2 * bias * unit);
            let shifted = self.op(Op::Sub, bits, self.bits_of(FRAC_1_SQRT_2));
            let whole = self.op(Op::And, shifted, unit.wrapping_neg());
            let (m, signed) =
                (self.op(Op::Sub, bits, whole), self.graph.bitcast(shifted, self.ty.signed()));
            let e = self.op(Op::Shr, signed, u64::from(fraction_bits));
            return (self.graph.cast(e, self.ty), self.as_float(m));
        }
        let is_subnormal = self.compare(Comparison::Lt, x, 0.5f64.powi(bias as i32 - 1));
        let raised = self.op(Op::Mul, x, unit as f64);
        let normal = self.select(is_subnormal, raised, x);

        let (least, bits) = (self.bits_of(FRAC_1_SQRT_2), self.as_bits(normal));
        let shifted = self.op(Op::Add, bits, bias * unit - least);
        let fraction = self.op(Op::And, shifted, unit - 1);
        let m = self.op(Op::Add, fraction, least);
        let m = self.as_float(m);
        // An integer in the low bits of `unit` is a float, less `unit`.
        let biased = self.op(Op::Shr, shifted, u64::from(fraction_bits));
        let biased = self.op(Op::Or, biased, self.bits_of(unit as f64));
        let (biased, offset) = (self.as_float(biased), (unit + bias) as f64);
        let offset = self.select(is_subnormal, offset + f64::from(fraction_bits), offset);
        (self.op(Op::Sub, biased, offset), m)
    }

    /// `ln m = 2 atanh s` for `s = (m - 1) / (m + 1)`.
    fn ln(&mut self, x: Id) -> Id {
        let (Precision { ln_2, ln_terms, .. }, (e, m)) = (*self.precision, self.split(x));
        let (f, sum) = (self.op(Op::Sub, m, 1.0), self.op(Op::Add, m, 1.0));
        let s = self.op(Op::Div, f, sum);
        let square = self.op(Op::Mul, s, s);
        let series = self.polynomial(square, (1..=ln_terms).map(|k| 2.0 / f64::from(2 * k + 1)));
        // `2s = f - s f` keeps the rounding of `s` out of the leading term.
        let minus_f = self.op(Op::Sub, 1.0, m);
        let correction = self.mul_add(square, series, minus_f);
        let ln_m = self.mul_add(s, correction, f);
        let low = self.mul_add(e, ln_2[1], ln_m);
        let finite = self.mul_add(e, ln_2[0], low);
        if self.is_shortcut() {
            return finite;
        }

        let is_finite = self.compare(Comparison::Lt, x, f64::INFINITY);
        let positive = self.select(is_finite, finite, x);
        let is_negative = self.compare(Comparison::Lt, x, 0.0);
        let not_zero = self.select(is_negative, f64::NAN, positive);
        let is_zero = self.compare(Comparison::Eq, x, 0.0);
        self.select(is_zero, f64::NEG_INFINITY, not_zero)
    }

    /// `q / (q + 2)` of the magnitude, for `q = e²ˣ - 1`.
    fn tanh(&mut self, x: Id) -> Id {
        let magnitude = self.graph.add(Op::Abs, self.ty, &[x]);
        let magnitude = self.at_most(magnitude, self.precision.tanh_limit);
        let twice = self.op(Op::Add, magnitude, magnitude);
        let (exponent, n) = self.multiple_of_ln_2(twice, self.precision.bias);
        let r = self.exact_remainder(twice, n);
        let growth = self.small_exp_m1(r);
        let scale = self.power_of_two(exponent);
        let whole = self.op(Op::Sub, scale, 1.0);
        let q = self.mul_add(scale, growth, whole);
        let divisor = self.op(Op::Add, q, 2.0);
        let inverse = self.op(Op::Div, 1.0, divisor);
        let estimate = self.op(Op::Mul, q, inverse);
        // One step of refinement takes back the rounding of the divisor too.
        let minus_q = self.graph.add(Op::Neg, self.ty, &[q]);
        let partial = self.mul_add(estimate, -2.0, q);
        let residual = self.mul_add(estimate, minus_q, partial);
        let ratio = self.mul_add(residual, inverse, estimate);
        self.with_sign_of(x, ratio)
    }

    /// `1 - exp(ln erfc)` of the magnitude. The subtraction is inside the exponential's series,
    /// so this one formula is accurate near zero too, at half the cost of the usual two.
    fn erf(&mut self, x: Id) -> Id {
        let Precision { erf, erf_limit, bias, .. } = *self.precision;
        let signed = if self.graph[x].op == Op::Abs { self.graph[x].args[0] } else { x };
        let bits = self.as_bits(signed);
        let y = self.op(Op::Or, bits, self.ty.sign_bit());
        let y = self.as_float(y);
        let y = self.at_least(y, -erf_limit);
        let excess = self.polynomial(y, erf.iter().copied());
        let ln_erfc = self.mul_add(y, excess, y);
        // The bit above the exponent is the sign, so this scale is negative.
        let (exponent, n) = self.multiple_of_ln_2(ln_erfc, bias + 2 * (bias + 1));
        // What rounding ln 2 loses is scaled by 2ⁿ, out of sight.
        let r = self.mul_add(n, -LN_2, ln_erfc);
        let growth = self.small_exp_m1(r);
        let scale = self.power_of_two(exponent);
        let whole = self.op(Op::Add, scale, 1.0);
        let magnitude = self.mul_add(scale, growth, whole);
        self.with_sign_of(x, magnitude)
    }

    fn multiple_of_ln_2(&mut self, x: Id, offset: u64) -> (Id, Id) {
        self.nearest_multiple(x, LOG2_E, offset)
    }

    /// The nearest integer to `x * factor`: with `offset` added, in the low bits of an integer;
    /// and as a float.
    fn nearest_multiple(&mut self, x: Id, factor: impl Operand, offset: u64) -> (Id, Id) {
        let rounder = self.rounder(offset);
        let sum = self.mul_add(x, factor, rounder);
        (self.as_bits(sum), self.op(Op::Sub, sum, rounder))
    }

    /// Floats this large have no fraction, so adding it rounds.
    fn rounder(&self, offset: u64) -> f64 {
        ((3 << (self.precision.fraction_bits - 1)) + offset) as f64
    }

    /// `x - n ln 2`.
    fn exact_remainder(&mut self, x: Id, n: Id) -> Id {
        self.precision.ln_2.into_iter().fold(x, |rest, part| self.mul_add(n, -part, rest))
    }

    /// The float whose exponent field is the low bits of `exponent`.
    fn power_of_two(&mut self, exponent: Id) -> Id {
        let bits = self.op(Op::Shl, exponent, u64::from(self.precision.fraction_bits));
        self.as_float(bits)
    }

    /// `eʳ - 1`, for `r` no larger than half of ln 2.
    fn small_exp_m1(&mut self, r: Id) -> Id {
        let series = self.polynomial(r, (2..=self.precision.exp_degree).map(inverse_factorial));
        let square = self.op(Op::Mul, r, r);
        self.mul_add(square, series, r)
    }

    fn polynomial(&mut self, x: Id, lowest_first: impl DoubleEndedIterator<Item = f64>) -> Id {
        let mut coefficients = lowest_first.rev();
        let highest = coefficients.next().expect("a polynomial has a term").node(self);
        coefficients.fold(highest, |sum, coefficient| self.mul_add(sum, x, coefficient))
    }

    /// The same by Estrin's scheme, whose chain of roundings is shorter.
    fn balanced_polynomial(&mut self, mut x: Id, lowest_first: &[f64]) -> Id {
        let mut terms = lowest_first.iter().map(|it| it.node(self)).collect_vec();
        while terms.len() > 1 {
            let joined =
                |pair: &[Id]| pair.get(1).map_or(pair[0], |&high| self.mul_add(high, x, pair[0]));
            terms = terms.chunks(2).map(joined).collect_vec();
            x = self.op(Op::Mul, x, x);
        }
        terms[0]
    }

    fn with_sign_of(&mut self, x: Id, magnitude: Id) -> Id {
        if self.graph[x].op == Op::Abs {
            return magnitude;
        }
        let (x, magnitude) = (self.as_bits(x), self.as_bits(magnitude));
        let sign = self.op(Op::And, x, self.ty.sign_bit());
        let signed = self.op(Op::Or, magnitude, sign);
        self.as_float(signed)
    }

    /// Unlike `Max`, this lets a NaN through.
    fn at_least(&mut self, x: Id, limit: f64) -> Id {
        let is_below = self.compare(Comparison::Lt, x, limit);
        self.select(is_below, limit, x)
    }

    fn at_most(&mut self, x: Id, limit: f64) -> Id {
        let is_above = self.compare(Comparison::Lt, limit, x);
        self.select(is_above, limit, x)
    }

    fn op(&mut self, op: Op, left: impl Operand, right: impl Operand) -> Id {
        let args = [left.node(self), right.node(self)];
        self.graph.add(op, self.graph[args[0]].ty, &args)
    }

    fn unary(&mut self, op: Op, x: Id) -> Id {
        self.graph.add(op, self.graph[x].ty, &[x])
    }

    fn mul_add(&mut self, x: Id, y: impl Operand, addend: impl Operand) -> Id {
        let args = [x, y.node(self), addend.node(self)];
        self.graph.add(Op::MulAdd, self.ty, &args)
    }

    fn compare(&mut self, comparison: Comparison, left: impl Operand, right: impl Operand) -> Id {
        let (left, right) = (left.node(self), right.node(self));
        self.graph.compare(comparison, left, right)
    }

    fn select(&mut self, condition: Id, then: impl Operand, otherwise: impl Operand) -> Id {
        let (then, otherwise) = (then.node(self), otherwise.node(self));
        self.graph.select(condition, then, otherwise)
    }

    fn as_bits(&mut self, float: Id) -> Id {
        self.graph.bitcast(float, self.ty.unsigned())
    }

    fn as_float(&mut self, bits: Id) -> Id {
        self.graph.bitcast(bits, self.ty)
    }

    fn bits_of(&self, value: f64) -> u64 {
        if self.ty == Ty::F32 { (value as f32).to_bits().into() } else { value.to_bits() }
    }
}
