//! `powf`, as `exp(y ln |x|)`.
//!
//! An error in that product is multiplied by its size, which can be in the hundreds. So the logarithm
//! is carried as the sum of two floats, the second holding what rounding took from the first.

use super::{Comparison, Formula, Id, Op, Precision, Ty, inverse_factorial};
use crate::graph::Rounding;
use crate::graph::lists::{Collect, MapEach};

impl Formula<'_> {
    pub(super) fn powf(&mut self, x: Id, y: Id) -> Id {
        use Comparison::{Eq, Lt, Ne};
        if self.is_shortcut() {
            let logarithm = self.precise_ln(x);
            return self.exp_of_product(y, logarithm);
        }
        let base = self.unary(Op::Abs, x);
        let (ln, ln_low) = self.precise_ln(base);
        let (is_finite, is_zero) =
            (self.compare(Lt, base, f64::INFINITY), self.compare(Eq, base, 0.0));
        let ln = self.select(is_finite, ln, base);
        let ln = self.select(is_zero, f64::NEG_INFINITY, ln);
        let magnitude = self.exp_of_product(y, (ln, ln_low));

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

    fn exp_of_product(&mut self, y: Id, (ln, ln_low): (Id, Id)) -> Id {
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
        let rounded = if self.ty == Ty::F32 { f64::from(2.0f32 / 3.0) } else { 2.0 / 3.0 };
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
