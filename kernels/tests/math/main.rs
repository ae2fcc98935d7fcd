//! The accuracy of `exp`, `ln`, `tanh` and `erf`. The epilogue tests show that every ISA returns
//! these same bits.

mod precise;

use std::ops::Range;

use kernels::math::{erf, exp, ln, tanh};
use precise::Precise;

const ULPS: f64 = 3.0;
/// Enough for a debug build. Set `MATH_SAMPLES` for a longer search.
const SAMPLES: usize = 3000;

/// Points spread evenly over `range`, and as many spread over every magnitude in it.
fn samples(range: Range<f64>) -> impl Iterator<Item = f64> {
    let count = std::env::var("MATH_SAMPLES").map_or(SAMPLES, |count| count.parse().unwrap());
    (1..=count as u64).flat_map(move |at| {
        let bits = at.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let even = range.start + (range.end - range.start) * (bits as f64 / u64::MAX as f64);
        [even, even / 2f64.powi(at as i32 % 32), f64::from_bits(bits % range.end.to_bits())]
    })
}

fn assert_accurate(
    single: fn(f32) -> f32,
    double: fn(f64) -> f64,
    reference: fn(f64) -> Precise,
    ranges: [Range<f64>; 2],
) {
    let [single_range, double_range] = ranges;
    let error = |x: f64, found: f64, ulp: fn(f64) -> f64| {
        let Precise(high, low) = reference(x);
        let error = ((found - high) - low).abs() / ulp(high.abs());
        assert!(error <= ULPS, "at {x:e}: {found:e} is {error} ulp from {high:e}");
        error
    };
    let singles = samples(single_range).map(|x| x as f32).filter(|&x| x != 0.0).map(|x| {
        error(x.into(), single(x).into(), |y| ((y as f32) - (y as f32).next_down()).into())
    });
    let doubles = samples(double_range).map(|x| error(x, double(x), |y| y - y.next_down()));
    println!("f32 {:.2}, f64 {:.2}", singles.fold(0.0, f64::max), doubles.fold(0.0, f64::max));
}

#[test]
fn exp_is_within_three_ulp() {
    assert_accurate(exp, exp, precise::exp, [-103.9..88.72, -745.1..709.78]);
}

#[test]
fn ln_is_within_three_ulp() {
    assert_accurate(ln, ln, precise::ln, [0.0..f32::MAX.into(), 0.0..f64::MAX]);
    assert_accurate(ln, ln, precise::ln, [0.0..3.0, 0.0..3.0]);
    assert_accurate(ln, ln, precise::ln, [0.0..1e-37, 0.0..1e-307]);
}

#[test]
fn tanh_is_within_three_ulp() {
    assert_accurate(tanh, tanh, precise::tanh, [-11.0..11.0, -21.0..21.0]);
}

#[test]
fn erf_is_within_three_ulp() {
    assert_accurate(erf, erf, precise::erf, [-4.5..4.5, -6.5..6.5]);
}

#[test]
fn special_values_are_those_of_the_c_library() {
    const INF: f64 = f64::INFINITY;
    const NAN: f64 = f64::NAN;
    let inputs = [NAN, -INF, -1e30, -0.0, 0.0, 1e30, INF];
    let check = |single: fn(f32) -> f32, double: fn(f64) -> f64, expected: [f64; 7]| {
        let text = |values: [f64; 7]| format!("{:?}", values.map(|value| value as f32));
        assert_eq!(text(inputs.map(|x| single(x as f32).into())), text(expected));
        assert_eq!(text(inputs.map(double)), text(expected));
    };
    check(exp, exp, [NAN, 0.0, 0.0, 1.0, 1.0, INF, INF]);
    check(ln, ln, [NAN, NAN, NAN, -INF, -INF, 1e30f64.ln(), INF]);
    check(tanh, tanh, [NAN, -1.0, -1.0, -0.0, 0.0, 1.0, 1.0]);
    check(erf, erf, [NAN, -1.0, -1.0, -0.0, 0.0, 1.0, 1.0]);
    assert_eq!([tanh(INF), erf(INF), ln(1.0), exp(709.79), exp(-745.2)], [1.0, 1.0, 0.0, INF, 0.0]);
}
