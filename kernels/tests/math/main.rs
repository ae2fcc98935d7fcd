//! The accuracy of `kernels::math`. The tests of bodies show that every ISA returns these same bits.

mod precise;

use std::ops::Range;

use kernels::math::{cos, erf, exp, exp_m1, exp2, ln, ln_1p, powf, powi, sin, tanh};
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

fn single_ulp(y: f64) -> f64 {
    ((y as f32) - (y as f32).next_down()).into()
}

fn double_ulp(y: f64) -> f64 {
    y - y.next_down()
}

fn ulps(found: f64, Precise(high, low): Precise, ulp: fn(f64) -> f64) -> f64 {
    ((found - high) - low).abs() / ulp(high.abs())
}

fn assert_accurate(
    single: fn(f32) -> f32,
    double: fn(f64) -> f64,
    reference: fn(f64) -> Precise,
    ranges: [Range<f64>; 2],
) {
    let [single_range, double_range] = ranges;
    let error = |x: f64, found: f64, ulp: fn(f64) -> f64| {
        let error = ulps(found, reference(x), ulp);
        assert!(error <= ULPS, "at {x:e}: {found:e} is {error} ulp from {:e}", reference(x).0);
        error
    };
    let singles = samples(single_range)
        .map(|x| x as f32)
        .filter(|&x| x != 0.0)
        .map(|x| error(x.into(), single(x).into(), single_ulp));
    let doubles = samples(double_range).map(|x| error(x, double(x), double_ulp));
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
fn exp2_is_within_three_ulp_and_exact_at_integers() {
    assert_accurate(exp2, exp2, precise::exp2, [-149.9..127.99, -1074.9..1023.99]);
    (-126..128).for_each(|n| assert_eq!(exp2(n as f32), f32::from_bits(((n + 127) as u32) << 23)));
}

#[test]
fn exp_m1_is_within_three_ulp() {
    assert_accurate(exp_m1, exp_m1, precise::exp_m1, [-100.0..88.72, -700.0..709.78]);
    assert_accurate(exp_m1, exp_m1, precise::exp_m1, [-2.0..2.0, -2.0..2.0]);
}

#[test]
fn ln_1p_is_within_three_ulp() {
    assert_accurate(ln_1p, ln_1p, precise::ln_1p, [0.0..f32::MAX.into(), 0.0..f64::MAX]);
    assert_accurate(ln_1p, ln_1p, precise::ln_1p, [-0.99999..3.0, -1.0..3.0]);
}

#[test]
fn sin_and_cos_are_within_three_ulp_up_to_their_limit() {
    let [single, double] = [21, 45].map(|bits| 2f64.powi(bits));
    for ranges in [[-7.0..7.0, -7.0..7.0], [-single..single, -double..double]] {
        assert_accurate(sin, sin, precise::sin, ranges.clone());
        assert_accurate(cos, cos, precise::cos, ranges);
    }
    assert!(sin((single as f32).next_up()).is_nan() && cos(-double.next_up()).is_nan());
}

/// The results there are tiny, so any error in reducing the argument is a large part of them.
#[test]
fn sin_and_cos_are_accurate_beside_their_zeros() {
    for turns in samples(0.0..1.3e6).map(f64::ceil) {
        let angle = turns * std::f64::consts::FRAC_PI_2;
        let (x, y) = (angle as f32, angle * 2f64.powi(turns as i32 % 24));
        let errors = [
            ulps(sin(x).into(), precise::sin(x.into()), single_ulp),
            ulps(cos(x).into(), precise::cos(x.into()), single_ulp),
            ulps(sin(y), precise::sin(y), double_ulp),
            ulps(cos(y), precise::cos(y), double_ulp),
        ];
        assert!(errors.iter().all(|&error| error <= ULPS), "at {x:e} and {y:e}: {errors:?}");
    }
}

#[test]
fn powf_is_within_its_bounds() {
    let mut worst = [0.0f64; 2];
    // The exponent is chosen to put the result anywhere in the type's range.
    let shares =
        samples(-1.0..1.0).skip(3).step_by(3).collect::<Vec<_>>().into_iter().rev().cycle();
    // The series of the logarithm is longest near √2.
    let bases = samples(0.0..3.0).chain(samples(0.0..1e38)).chain(samples(1.38..1.45).step_by(3));
    for (x, share) in bases.zip(shares).filter(|&(x, _)| x as f32 != 1.0) {
        let y = 708.0 * share / x.ln();
        let double = ulps(powf(x, y), precise::powf(x, y), double_ulp);
        let x = (x as f32).max(1e-44);
        let y = 87.0 * share as f32 / x.ln();
        let single = ulps(powf(x, y).into(), precise::powf(x.into(), y.into()), single_ulp);
        let bound = if y.abs() <= 64.0 { ULPS } else { 5.0 };
        assert!(single <= bound && double <= ULPS, "near {x:e} ^ {y:e}: {single} and {double} ulp");
        worst = [worst[0].max(single), worst[1].max(double)];
    }
    println!("f32 {:.2}, f64 {:.2}", worst[0], worst[1]);
}

#[test]
fn powf_passes_smoothly_into_zero_and_infinity() {
    for y in (-1600..1400).map(|tenths| tenths as f32 / 10.0) {
        let (found, expected) = (powf(2.01f32, y), f64::from(2.01f32).powf(y.into()) as f32);
        assert!(found.to_bits().abs_diff(expected.to_bits()) <= 2, "at {y}: {found:e}");
    }
}

#[test]
fn powf_has_the_special_cases_of_the_c_library() {
    let magnitudes = [0.0, 0.25, 0.5, 1.0, 2.0, 3.0, 4.0, 3.4e38, f64::INFINITY, f64::NAN];
    let values = || magnitudes.into_iter().flat_map(|x| [x, -x]);
    for (x, y) in values().flat_map(|x| values().map(move |y| (x, y))) {
        let text = |value: f32| format!("{value:.4e}");
        assert_eq!(text(powf(x, y) as f32), text(x.powf(y) as f32), "{x} ^ {y}");
        let (x, y) = (x as f32, y as f32);
        assert_eq!(text(powf(x, y)), text(x.powf(y)), "{x} ^ {y}");
    }
}

#[test]
fn powi_loses_at_most_an_ulp_for_each_factor() {
    for (x, n) in samples(0.1..8.0).filter(|&x| x > 0.1).zip((-30..=30).cycle()) {
        let exact = precise::powf((x as f32).into(), n.into());
        let error = ulps(powi(x as f32, n).into(), exact, single_ulp);
        assert!(error <= f64::from(n.abs() + 1), "{x} ^ {n} is {error} ulp out");
    }
    assert_eq!([powi(f64::NAN, 0), powi(-2.0, 3), powi(-2.0, -2)], [1.0, -8.0, 0.25]);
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
    check(exp2, exp2, [NAN, 0.0, 0.0, 1.0, 1.0, INF, INF]);
    check(exp_m1, exp_m1, [NAN, -1.0, -1.0, -0.0, 0.0, INF, INF]);
    check(ln_1p, ln_1p, [NAN, NAN, NAN, -0.0, 0.0, 1e30f64.ln(), INF]);
    // The C library can reduce 1e30.
    check(sin, sin, [NAN, NAN, NAN, -0.0, 0.0, NAN, NAN]);
    check(cos, cos, [NAN, NAN, NAN, 1.0, 1.0, NAN, NAN]);
    assert_eq!(ln_1p(-1.0), -INF);
    check(ln, ln, [NAN, NAN, NAN, -INF, -INF, 1e30f64.ln(), INF]);
    check(tanh, tanh, [NAN, -1.0, -1.0, -0.0, 0.0, 1.0, 1.0]);
    check(erf, erf, [NAN, -1.0, -1.0, -0.0, 0.0, 1.0, 1.0]);
    assert_eq!([tanh(INF), erf(INF), ln(1.0), exp(709.79), exp(-745.2)], [1.0, 1.0, 0.0, INF, 0.0]);
}
