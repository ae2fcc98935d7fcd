//! Helpers, however they are reached, in every attribute. `verify` compares each variant with the
//! function as rustc compiled it.

#![forbid(unsafe_code)]

use facade::curves::parabola as renamed;
use kernels::activations::{gelu, gelu_tanh, relu, sigmoid, silu};
use kernels::{Mask, Row, adagrad_kernel, epilogue, helper, math, microkernel};

/// The helpers below have others of these names.
const SCALE: f32 = 100.0;
const COEFFICIENTS: [f32; 1] = [9.0];

mod outer {
    pub(super) mod inner {
        const SCALE: f32 = 3.0;

        #[kernels::helper]
        pub(crate) fn scaled(x: f32) -> f32 {
            x * SCALE
        }
    }

    #[kernels::helper]
    pub fn scaled(x: f32) -> f32 {
        inner::scaled(x) + 1.0
    }
}

#[test]
fn a_helper_keeps_the_meaning_of_its_names() {
    #[epilogue]
    fn mixed(x: f32) -> f32 {
        outer::scaled(x) * SCALE
            + crate::helpers::outer::inner::scaled(renamed(x))
            + COEFFICIENTS[0]
    }
    mixed::TABLE.verify().unwrap();
    assert_eq!(mixed(6.0), 1900.0 + 18.75 + 9.0);
}

#[test]
fn a_helper_may_follow_its_caller_and_return_a_tuple() {
    #[microkernel]
    fn spread(acc: i32, a: i32, b: i32) -> i32 {
        let (least, greatest) = ordered(a, b);
        acc.wrapping_add(greatest.wrapping_sub(least) >> 1)
    }
    #[helper]
    fn ordered(a: i32, b: i32) -> (i32, i32) {
        if a < b { (a, b) } else { (b, a) }
    }
    spread::TABLE.verify().unwrap();
}

#[test]
fn a_helper_may_write_rows_and_numbers() {
    #[helper]
    fn decay(average: &mut Row, sample: Row, rate: f32) {
        *average += (sample - *average) * rate;
    }
    #[helper]
    fn count(total: &mut f32, chosen: Mask) -> f32 {
        let before = *total;
        *total += chosen.select(1.0, 0.0).sum();
        before
    }
    #[adagrad_kernel(block_size = 8)]
    fn rule(weights: &mut Row, moment: &mut Row, total: &mut f32, grad: Row, rate: f32) {
        let mut square = grad * grad;
        decay(moment, grad, rate);
        decay(&mut square, grad.map(silu), 0.5);
        *weights -= square.map(|x| relu(x - rate)) * count(total, grad.gt(0.0));
    }
    rule::TABLE.verify().unwrap();
}

#[test]
fn math_s_functions_are_the_methods() {
    #[epilogue]
    fn functions(x: f64) -> f64 {
        math::erf(x) + kernels::math::powf(x, 0.3) * math::powi(math::sin::<f64>(x), 3)
    }
    #[epilogue]
    fn methods(x: f64) -> f64 {
        x.erf() + x.powf(0.3) * x.sin().powi(3)
    }
    functions::TABLE.verify().unwrap();
    let text = |listings: &[kernels::Listing]| listings[0].text().replace("functions", "methods");
    assert_eq!(text(functions::ASSEMBLY), text(methods::ASSEMBLY));
}

#[test]
fn the_activations_follow_their_definitions() {
    for x in (-400..400).map(|step| f64::from(step) / 16.0) {
        let logistic = 1.0 / (1.0 + (-x).exp());
        let inner = (2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3));
        let pairs = [
            (relu as fn(f32) -> f32, x.max(0.0)),
            (sigmoid, logistic),
            (silu, x * logistic),
            (gelu, x * (1.0 + math::erf(x / 2f64.sqrt())) / 2.0),
            (gelu_tanh, x * (1.0 + inner.tanh()) / 2.0),
        ];
        for (at, (function, expected)) in pairs.into_iter().enumerate() {
            let error = (f64::from(function(x as f32)) - expected).abs();
            assert!(error < 3e-7 * x.abs().max(1.0), "activation {at} at {x} is {error} out");
        }
    }
    assert_eq!(
        [sigmoid(-200.0), sigmoid(200.0), silu(-200.0), silu(200.0)],
        [0.0, 1.0, 0.0, 200.0]
    );
}
