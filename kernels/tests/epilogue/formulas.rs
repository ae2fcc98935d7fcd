//! Every variant returns its function's bits, for each kind of argument and mix of types.

use kernels::{bf16, epilogue, f16, math};

const GAIN: f32 = 1.5;

#[epilogue]
pub fn scaled_relu(x: f32, #[per_row] scale: f32, #[per_col] bias: f32, cap: f32) -> f32 {
    (x * scale + bias).max(0.0).min(cap)
}

#[epilogue]
pub fn every_role(
    x: i32,
    #[per_row] row: i16,
    #[per_col] col: u8,
    #[per_element] element: i32,
    #[output] old: i8,
    shift: u32,
) -> i8 {
    (((x - i32::from(row) * i32::from(col) + element) >> shift) as i8).wrapping_add(old)
}

#[epilogue]
fn normalise(x: f64, #[per_row] mean: f32, #[per_row] variance: f32, eps: f64) -> f32 {
    ((x - f64::from(mean)) * (1.0 / (f64::from(variance) + eps).sqrt())) as f32 * GAIN
}

#[epilogue]
fn residual(x: f32, #[per_element] skip: bf16, #[output] old: f16) -> f16 {
    f16::from_f32(if x < 0.0 { old.to_f32() } else { x + skip.to_f32() })
}

#[epilogue]
fn widen(x: u8, #[per_col] step: u64) -> u64 {
    u64::from(x).wrapping_mul(step)
}

#[epilogue]
fn unchanged(x: f32) -> f32 {
    x
}

#[epilogue]
fn constant(_: f32) -> u16 {
    7
}

#[epilogue]
fn only_an_argument(_: f32, #[per_row] value: f32, _: i8) -> f32 {
    value
}

#[epilogue(isa = "avx2")]
fn clamped(x: f32, low: f32, #[per_col] high: f32) -> f32 {
    x.clamp(low, high)
}

#[test]
fn variants_match_their_functions() {
    scaled_relu::TABLE.verify().unwrap();
    every_role::TABLE.verify().unwrap();
    normalise::TABLE.verify().unwrap();
    residual::TABLE.verify().unwrap();
    widen::TABLE.verify().unwrap();
    unchanged::TABLE.verify().unwrap();
    constant::TABLE.verify().unwrap();
    only_an_argument::TABLE.verify().unwrap();
    clamped::TABLE.verify().unwrap();
}

#[test]
fn isa_limits_the_variants() {
    let isas: Vec<_> = clamped::ASSEMBLY.iter().map(|listing| listing.isa()).collect();
    assert_eq!(isas, ["avx2", "avx", "neon"]);
    assert_eq!(clamped::TABLE.variants().last().unwrap().isa(), "portable");
}

/// One epilogue for each function, in each type.
macro_rules! elementary {
    ($($function:ident),*) => {$(
        mod $function {
            use super::*;

            #[epilogue]
            fn single(x: f32) -> f32 {
                x.$function()
            }

            #[epilogue]
            fn double(x: f64) -> f64 {
                f64::$function(x)
            }

            #[test]
            fn is_the_same_everywhere() {
                single::TABLE.verify().unwrap();
                double::TABLE.verify().unwrap();
                for x in (1..500u16).map(|at| f32::from(at) / 100.0) {
                    assert_eq!(single(x), math::$function(x));
                    assert_eq!(double(x.into()), math::$function(f64::from(x)));
                }
            }
        }
    )*};
}

elementary!(exp, ln, tanh, erf);

#[epilogue]
fn mixed_widths(x: f32, #[per_col] y: f64) -> f64 {
    f64::from(x.tanh()) * y
}

#[test]
fn single_precision_functions_work_in_wide_lanes() {
    mixed_widths::TABLE.verify().unwrap();
}
