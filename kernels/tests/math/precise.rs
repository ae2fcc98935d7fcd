//! The reference: slow series in arithmetic of about 100 bits.

use std::ops::{Add, Div, Mul};

/// The sum of a float and a much smaller one.
#[derive(Clone, Copy)]
pub struct Precise(pub f64, pub f64);

const ONE: Precise = Precise(1.0, 0.0);
const LN_2: Precise = Precise(std::f64::consts::LN_2, 2.3190468138462996e-17);
const FRAC_PI_2: [f64; 3] =
    [std::f64::consts::FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33];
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

fn growth(x: Precise) -> Precise {
    series(x, |k| x / exact(k + 1.0))
}

pub fn exp(x: f64) -> Precise {
    exp_of(exact(x))
}

pub fn exp2(x: f64) -> Precise {
    exp_of(exact(x) * LN_2)
}

pub fn exp_m1(x: f64) -> Precise {
    if x.abs() < 1.0 { growth(exact(x)) } else { exp(x) + exact(-1.0) }
}

pub fn powf(x: f64, y: f64) -> Precise {
    exp_of(ln(x) * exact(y))
}

fn exp_of(x: Precise) -> Precise {
    let n = (x.0 / LN_2.0).round() as i32;
    let near_one = growth(x + LN_2 * exact(f64::from(-n))) + ONE;
    near_one * exact(2f64.powi(n / 2)) * exact(2f64.powi(n - n / 2))
}

pub fn ln(x: f64) -> Precise {
    let n = x.log2().round() as i32;
    let m = exact(x / 2f64.powi(n / 2) / 2f64.powi(n - n / 2));
    ln_near_one(m + exact(-1.0)) + LN_2 * exact(n.into())
}

pub fn ln_1p(x: f64) -> Precise {
    let Precise(high, low) = exact_sum(1.0, x);
    // Halving a subnormal would lose its last bit.
    match x.abs() {
        ..1e-100 => exact(x),
        ..0.5 => ln_near_one(exact(x)),
        _ => ln(high) + exact(low / high),
    }
}

fn ln_near_one(excess: Precise) -> Precise {
    let s = excess / (excess + exact(2.0));
    series(s + s, |k| s * s * exact(2.0 * k - 1.0) / exact(2.0 * k + 1.0))
}

pub fn sin(x: f64) -> Precise {
    sine(x, 0)
}

pub fn cos(x: f64) -> Precise {
    sine(x, 1)
}

/// `sin(x + quarter_turns π/2)`.
fn sine(x: f64, quarter_turns: i64) -> Precise {
    let n = (x / FRAC_PI_2[0]).round();
    let terms = FRAC_PI_2.into_iter().map(|part| exact(-n) * exact(part));
    let r = terms.fold(exact(x), |rest, term| rest + exact(term.0) + exact(term.1));
    let (quadrant, minus_square) = ((n as i64 + quarter_turns) & 3, r * r * exact(-1.0));
    let (first, degree) = if quadrant % 2 == 0 { (r, 1.0) } else { (ONE, 0.0) };
    let ratio = |k: f64| minus_square / exact((2.0 * k + degree) * (2.0 * k + degree - 1.0));
    series(first, ratio) * exact(if quadrant < 2 { 1.0 } else { -1.0 })
}

pub fn tanh(x: f64) -> Precise {
    let excess = growth(exact(2.0 * x.abs()));
    excess / (excess + exact(2.0)) * exact(x.signum())
}

pub fn erf(x: f64) -> Precise {
    let square = exact(x) * exact(x);
    series(exact(x), |k| square / exact(k + 0.5)) * FRAC_2_SQRT_PI / (growth(square) + ONE)
}
