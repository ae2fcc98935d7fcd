//! `sin` and `cos`.
//!
//! The argument is reduced by multiples of π/2 in three parts. Reducing any float would take a table of
//! a thousand bits of π, so one beyond the limit gives NaN, and not a number that only looks right.

use std::f64::consts::FRAC_2_PI;

use super::{Comparison, Formula, Id, Op, inverse_factorial};

impl Formula<'_> {
    pub(super) fn sin(&mut self, x: Id) -> Id {
        let (of_magnitude, x) = (self.sine_of_magnitude(x, 0), self.as_bits(x));
        let sign = self.op(Op::And, x, self.ty.sign_bit());
        self.flipped(of_magnitude, sign)
    }

    pub(super) fn cos(&mut self, x: Id) -> Id {
        self.sine_of_magnitude(x, 1)
    }

    /// `sin(|x| + quarter_turns π/2)`.
    fn sine_of_magnitude(&mut self, x: Id, quarter_turns: u64) -> Id {
        let (precision, magnitude) = (self.precision, self.unary(Op::Abs, x));
        let is_beyond = self.compare(Comparison::Lt, precision.angle_limit, magnitude);
        let magnitude = self.select(is_beyond, f64::NAN, magnitude);
        let (quadrant, n) = self.nearest_multiple(magnitude, FRAC_2_PI, 0);
        let quadrant = self.op(Op::Add, quadrant, quarter_turns);
        let r = precision
            .half_pi
            .into_iter()
            .fold(magnitude, |rest, part| self.mul_add(n, -part, rest));

        let square = self.op(Op::Mul, r, r);
        let term = |k: u32, degree| inverse_factorial(degree) * if k % 2 == 1 { -1.0 } else { 1.0 };
        let series = self.polynomial(square, (1..precision.sine_terms).map(|k| term(k, 2 * k + 1)));
        let cube = self.op(Op::Mul, square, r);
        let sine = self.mul_add(cube, series, r);
        let cosine = self.polynomial(square, (0..=precision.sine_terms).map(|k| term(k, 2 * k)));

        let parity = self.op(Op::And, quadrant, 1);
        let is_even = self.compare(Comparison::Eq, parity, 0);
        let value = self.select(is_even, sine, cosine);
        let half_turns = self.op(Op::Shl, quadrant, u64::from(self.ty.bits() - 2));
        let sign = self.op(Op::And, half_turns, self.ty.sign_bit());
        self.flipped(value, sign)
    }

    fn flipped(&mut self, value: Id, sign: Id) -> Id {
        let bits = self.as_bits(value);
        let flipped = self.op(Op::Xor, bits, sign);
        self.as_float(flipped)
    }
}
