//! The reference: slow series in arithmetic of about 100 bits.

use std::ops::{Add, Div, Mul};

/// The sum of a float and a much smaller one.
#[derive(Clone, Copy)]
pub struct Precise(pub f64, pub f64);

const ONE: Precise = Precise(1.0, 0.0);
const LN_2: Precise = Precise(std::f64::consts::LN_2, 2.3190468138462996e-17);
const FRAC_2_SQRT_PI: Precise = Precise(std::f64::consts::FRAC_2_SQRT_PI, 1.533545961316588e-17);

fn exact(x: f64) -> Precise {
    Precise(x, 0.0)
}

fn exact_sum(x: f64, y: f64) -> Precise {
    let sum = x + y;
    let part = sum - x;
    Precise(sum, (x - (sum - part)) + (y - part))
}

impl Add for Precise {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let Precise(high, low) = exact_sum(self.0, other.0);
        exact_sum(high, low + self.1 + other.1)
    }
}

impl Mul for Precise {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let high = self.0 * other.0;
        exact_sum(high, self.0.mul_add(other.0, -high) + self.0 * other.1 + self.1 * other.0)
    }
}

impl Div for Precise {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let high = self.0 / other.0;
        exact_sum(high, (self + other * exact(-high)).0 / other.0)
    }
}

/// Sums terms from `first`, the `k`th being the one before times `ratio(k)`.
fn series(first: Precise, ratio: impl Fn(f64) -> Precise) -> Precise {
    let (mut term, mut sum, mut k) = (first, first, 1.0);
    while term.0.abs() > sum.0.abs() * 1e-24 {
        term = term * ratio(k);
        (sum, k) = (sum + term, k + 1.0);
    }
    sum
}

fn exp_m1(x: Precise) -> Precise {
    series(x, |k| x / exact(k + 1.0))
}

pub fn exp(x: f64) -> Precise {
    let n = (x / LN_2.0).round() as i32;
    let near_one = exp_m1(exact(x) + LN_2 * exact(f64::from(-n))) + ONE;
    near_one * exact(2f64.powi(n / 2)) * exact(2f64.powi(n - n / 2))
}

pub fn ln(x: f64) -> Precise {
    let n = x.log2().round() as i32;
    let m = exact(x / 2f64.powi(n / 2) / 2f64.powi(n - n / 2));
    let s = (m + exact(-1.0)) / (m + ONE);
    series(s + s, |k| s * s * exact(2.0 * k - 1.0) / exact(2.0 * k + 1.0)) + LN_2 * exact(n.into())
}

pub fn tanh(x: f64) -> Precise {
    let growth = exp_m1(exact(2.0 * x.abs()));
    growth / (growth + exact(2.0)) * exact(x.signum())
}

pub fn erf(x: f64) -> Precise {
    let square = exact(x) * exact(x);
    series(exact(x), |k| square / exact(k + 0.5)) * FRAC_2_SQRT_PI / (exp_m1(square) + ONE)
}
