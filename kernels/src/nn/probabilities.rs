//! Softmax and its logarithm.

use std::f32::consts::{LN_2, LOG2_E};

use crate::{Row, helper, row_kernel};

/// Adding this rounds to an integer, and leaves that integer's biased exponent in the lowest bits.
const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
/// Its power of two has a biased exponent of zero, and so comes out as zero.
const UNDERFLOW: f32 = -88.0;
/// The minimax coefficients of `(exp(r) - 1) / r` for `|r| <= ln(2) / 2`, from the lowest.
const SERIES: [f32; 5] = [0.999_999_7, 0.499_991_48, 0.166_676_37, 0.041_898_098, 0.008_290_283];

/// Replaces each row with `exp(x) / exp(x).sum()`, however large its elements are.
///
/// Minus infinity gives zero, even in a row of nothing else. A NaN or plus infinity makes its row NaN.
#[row_kernel]
pub fn softmax(x: &mut Row) {
    let exponentials = below_greatest(*x).map(short_exp);
    *x = exponentials * total(exponentials).recip();
}

/// Replaces each row with the logarithm of its [`softmax()`], which it does not round to zero first.
#[row_kernel]
pub fn log_softmax(x: &mut Row) {
    let shifted = below_greatest(*x);
    *x = shifted - total(shifted.map(short_exp)).ln();
}

/// Minus infinity cannot be subtracted from itself.
#[helper]
fn below_greatest(x: Row) -> Row {
    x - x.reduce_max().max(f32::MIN)
}

/// The greatest exponential is one, so a sum below that is of nothing but zeros.
#[helper]
fn total(exponentials: Row) -> f32 {
    let sum = exponentials.sum();
    if sum < 1.0 { 1.0 } else { sum }
}

/// `exp(x)` for an `x` of at most 4. It is shorter than the general one, since it cannot overflow and
/// gives up the subnormal results. Its relative error is below 5e-7.
#[helper]
pub(super) fn short_exp(x: f32) -> f32 {
    let x = if x < UNDERFLOW { UNDERFLOW } else { x };
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let r = (rounded - ROUNDER).mul_add(const { -LN_2 }, x);
    let mut series = SERIES[4];
    for power in 1..5 {
        series = series.mul_add(r, SERIES[4 - power]);
    }
    series.mul_add(r, 1.0) * f32::from_bits(rounded.to_bits() << 23)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_short_exponential_keeps_its_bound() {
        for x in (-40_000..=870_000).map(|step| step as f32 / -1e4) {
            let error = f64::from(super::short_exp(x)) / f64::from(x).exp() - 1.0;
            assert!(error.abs() < 5e-7, "{error:e} at {x}");
        }
    }
}
