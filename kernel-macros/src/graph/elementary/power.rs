//! `powf`, as `exp(y ln |x|)`.
//!
//! An error in that product is multiplied by its size, which can be in the hundreds. So in `f64` the
//! logarithm is carried as the sum of two floats, the second holding what rounding took from the first.
//! In `f32` the product is smaller, and only its leading term is carried so.

use std::f64::consts::LN_2;

use super::{Comparison, Formula, Id, Op, Precision, Ty, inverse_factorial};
use crate::graph::Rounding;
use crate::graph::lists::{Collect, MapEach};

// Minimax fits for `f32`, lowest power first, with `|s| <= 0.172` and `|r| <= 0.175`.

/// `P`, with `atanh s = s + s³ P(s²)`.
const ATANH: [f64; 4] = [3.33333313e-1, 2.00004861e-1, 1.4249374e-1, 1.21404059e-1];
/// `P`, with `2 atanh s / ln 2 = s P(s²)` to four digits.
const ROUGH_LOG2: [f64; 2] = [2.88532495, 9.79153693e-1];
/// `P`, with `e²ʳ = 1 + P(r)`.
const EXP_OF_TWICE: [f64; 7] =
    [0.0, 2.0, 1.99999976, 1.33332145, 6.66692376e-1, 2.67809898e-1, 8.84546787e-2];

impl Formula<'_> {
    pub(super) fn powf(&mut self, x: Id, y: Id) -> Id {
        use Comparison::{Eq, Lt, Ne};
        let magnitude = if self.ty == Ty::F32 { Self::single_power } else { Self::double_power };
        if self.is_shortcut() {
            return magnitude(self, x, y);
        }
        let base = self.unary(Op::Abs, x);
        let (magnitude, is_finite) =
            (magnitude(self, base, y), self.compare(Lt, base, f64::INFINITY));

        // These are 1 even where the product is NaN: x⁰, 1ʸ, and -1 to an infinite power.
        let (is_unit, is_number) = (self.compare(Eq, base, 1.0), self.compare(Eq, y, y));
        let (is_one, is_zeroth) = (self.compare(Eq, x, 1.0), self.compare(Eq, y, 0.0));
        let stays = self.op(Op::And, is_unit, is_number);
        let stays =
            [is_one, is_zeroth].into_iter().fold(stays, |any, next| self.op(Op::Or, any, next));
        let magnitude = self.select(stays, 1.0, magnitude);

        let half = self.op(Op::Mul, y, 0.5);
        let [has_fraction, is_uneven] = [y, half].map_each(|value| {
            let whole = self.unary(Op::Round(Rounding::TowardZero), value);
            self.compare(Ne, whole, value)
        });
        let is_negative = self.compare(Lt, x, 0.0);
        let has_no_root = self.op(Op::And, is_negative, is_finite);
        let root = self.select(has_no_root, f64::NAN, magnitude);
        let signed = self.op(Op::CopySign, magnitude, x);
        let whole_power = self.select(is_uneven, signed, magnitude);
        self.select(has_fraction, root, whole_power)
    }

    /// With `x = 2ᵉ m` and `ln m = 2 atanh s`, it is `2ⁿ e²ʳ` for `r = (y e - n) ½ ln 2 + y atanh s`.
    /// Those two terms nearly cancel, so that is done in one multiply-add, and the small ones follow.
    fn single_power(&mut self, x: Id, y: Id) -> Id {
        let (Precision { bias, exp_limit, .. }, (e, m)) = (*self.precision, self.split(x));
        let [above, below] = [-0.5, 0.5].map_each(|half| self.mul_add(m, 0.5, half));
        let s = self.op(Op::Div, above, below);
        let square = self.op(Op::Mul, s, s);

        let slope = self.polynomial(square, ROUGH_LOG2.into_iter());
        let log2 = self.mul_add(s, slope, e);
        let log2 = self.with_ends_of_logarithm(x, log2);
        let (exponent, n) = self.nearest_multiple(y, log2, 2 * bias);
        // It is exact unless it is small.
        let minus_n = self.unary(Op::Neg, n);
        let octaves = self.mul_add(y, e, minus_n);

        let (leading, low) = self.exact_product(y, s);
        let (partial, minus_s) = (self.op(Op::Sub, above, s), self.unary(Op::Neg, s));
        let residual = self.mul_add(minus_s, above, partial);
        // What the division lost counts `y / (1 + s)` times, and `y (1 - s + s²)` is near enough.
        let s_less_one = self.op(Op::Sub, s, 1.0);
        let weight = self.mul_add(leading, s_less_one, y);
        let low = self.mul_add(residual, weight, low);
        let (cube, series) =
            (self.op(Op::Mul, leading, square), self.polynomial(square, ATANH.into_iter()));
        let low = self.mul_add(cube, series, low);

        let half_ln_2 = f64::from((LN_2 / 2.0) as f32);
        let high = self.mul_add(octaves, half_ln_2, leading);
        let low = self.mul_add(octaves, LN_2 / 2.0 - half_ln_2, low);
        let r = self.op(Op::Add, high, low);
        let power = self.scaled(exponent, |formula| formula.balanced_polynomial(r, &EXP_OF_TWICE));

        if self.is_shortcut() {
            // As integers, since the float units are the busy ones: `|n| <= bias - 3`.
            let above_least = self.op(Op::Sub, exponent, self.bits_of(self.rounder(bias + 3)));
            self.assume_less(above_least, 2 * (bias - 3) + 1);
            return power;
        }
        let size = self.unary(Op::Abs, n);
        let (is_in_range, is_tiny) = (
            self.compare(Comparison::Lt, size, exp_limit / LN_2 + 1.0),
            self.compare(Comparison::Lt, n, 0.0),
        );
        let infinite_or_nan = self.op(Op::Add, size, f64::INFINITY);
        let beyond = self.select(is_tiny, 0.0, infinite_or_nan);
        self.select(is_in_range, power, beyond)
    }

    /// Corrects the logarithm of an `x` that is zero, infinite or NaN.
    fn with_ends_of_logarithm(&mut self, x: Id, logarithm: Id) -> Id {
        if self.is_shortcut() {
            return logarithm;
        }
        let (is_finite, is_zero) =
            (self.compare(Comparison::Lt, x, f64::INFINITY), self.compare(Comparison::Eq, x, 0.0));
        let positive = self.select(is_finite, logarithm, x);
        self.select(is_zero, f64::NEG_INFINITY, positive)
    }

    fn double_power(&mut self, x: Id, y: Id) -> Id {
        let (ln, ln_low) = self.precise_ln(x);
        let ln = self.with_ends_of_logarithm(x, ln);
        let (product, low) = self.exact_product(y, ln);
        let mut low = self.mul_add(y, ln_low, low);
        if !self.is_shortcut() {
            let size = self.unary(Op::Abs, product);
            let is_in_range = self.compare(Comparison::Lt, size, self.precision.exp_limit);
            low = self.select(is_in_range, low, 0.0);
        }
        let product = self.limit_exponent(product, 1.0);
        let (exponent, n) = self.multiple_of_ln_2(product, 2 * self.precision.bias);
        let r = self.exact_remainder(product, n);
        let r = self.op(Op::Add, r, low);
        let coefficients = (2..=self.precision.exp_degree).map(inverse_factorial).collect_vec();
        self.scaled(exponent, |formula| {
            let (series, square) =
                (formula.balanced_polynomial(r, &coefficients), formula.op(Op::Mul, r, r));
            formula.mul_add(square, series, r)
        })
    }

    /// `e ln 2 + 2s + ⅔s³ + ..`, as in `ln`. The terms after those are too small for their
    /// rounding to show.
    fn precise_ln(&mut self, x: Id) -> (Id, Id) {
        let (Precision { ln_2, ln_terms, .. }, (e, m)) = (*self.precision, self.split(x));
        let (f, sum) = (self.op(Op::Sub, m, 1.0), self.op(Op::Add, m, 1.0));
        let inverse = self.op(Op::Div, 1.0, sum);
        let (s, minus_f) = (self.op(Op::Mul, f, inverse), self.op(Op::Sub, 1.0, m));
        let partial = self.mul_add(s, -2.0, f);
        let residual = self.mul_add(s, minus_f, partial);
        let s_low = self.op(Op::Mul, residual, inverse);

        let (square, square_low) = self.exact_product(s, s);
        let (cube, cube_low) = self.exact_product(square, s);
        let cube_low = self.mul_add(square_low, s, cube_low);
        // What ⅔ rounds to, and the rest of it.
        let rounded = 2.0f64 / 3.0;
        let (two_thirds, rest) =
            (self.graph.float(self.ty, rounded), rounded.mul_add(-3.0, 2.0) / 3.0);
        let (third, low) = self.exact_product(cube, two_thirds);
        let low = self.mul_add(cube_low, two_thirds, low);
        let coefficients = (2..=ln_terms + 2).map(|k| 2.0 / f64::from(2 * k + 1)).collect_vec();
        let series = self.balanced_polynomial(square, &coefficients);
        let series = self.mul_add(square, series, rest);
        let low = self.mul_add(cube, series, low);
        let slope = self.polynomial(square, [2.0; 3].into_iter());
        let low = self.mul_add(s_low, slope, low);
        let mut low = self.mul_add(e, ln_2[1], low);

        let mut high = self.op(Op::Mul, e, ln_2[0]);
        for term in [self.op(Op::Add, s, s), third] {
            let lost;
            (high, lost) = self.exact_sum(high, term);
            low = self.op(Op::Add, low, lost);
        }
        self.exact_sum(high, low)
    }

    /// The rounded product, and its error.
    fn exact_product(&mut self, x: Id, y: Id) -> (Id, Id) {
        let product = self.op(Op::Mul, x, y);
        let negated = self.unary(Op::Neg, product);
        (product, self.mul_add(x, y, negated))
    }

    /// The rounded sum, and its error, if `larger` is zero or really is the larger.
    fn exact_sum(&mut self, larger: Id, smaller: Id) -> (Id, Id) {
        let sum = self.op(Op::Add, larger, smaller);
        let added = self.op(Op::Sub, sum, larger);
        (sum, self.op(Op::Sub, smaller, added))
    }
}
