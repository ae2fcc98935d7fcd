//! The subset of Rust that a body may use. Most are epilogues, which are the quickest to compile.

#![forbid(unsafe_code)]

use kernels::{bf16, epilogue, f16, math, microkernel};

use super::Outcome;

struct Weights {
    each: [f32; 2],
}
const WEIGHTS: Weights = Weights { each: [0.25, 0.5] };
const SHIFT: u32 = 3;
const STEP: u8 = 200;
const ENABLED: bool = true;
const HALF: f16 = f16::from_f32_const(0.5);

#[epilogue(isa = ["avx512", "avx2", "avx", "neon", "ptx"])]
fn statements(x: f32, limit: f32) -> f32 {
    let mut y: f32 = -x;
    y *= 2.0;
    let is_inside = x > -limit && x <= limit || !(x != 7.0 || x == limit);
    if is_inside {
        y += 1.0;
    } else if x >= 100.0 {
        y = {
            let quarter = y / 4.0;
            quarter - x
        };
    } else {
        y -= 0.5;
    }
    let y = if y < 0.0 { y * y } else { y };
    y + 1e-3
}

#[epilogue(isa = ["avx2", "neon"])]
fn floats(x: f64, y: f64) -> f64 {
    let rounded = x.floor() + y.round_ties_even() * x.signum();
    x.abs().sqrt().copysign(y).mul_add(rounded, x.min(y).max(-3.0).clamp(-2.0, 2.0))
}

#[epilogue(isa = ["avx2"])]
fn elementary(x: f32) -> f32 {
    x.exp() + x.ln() * x.tanh() - x.erf()
}

#[epilogue(isa = ["avx2", "neon"])]
fn integers(x: i32, y: i32, z: u32) -> u32 {
    let wrapped = x.wrapping_add(y).wrapping_sub(3).wrapping_mul(y).wrapping_neg().wrapping_abs();
    let shifted = wrapped.wrapping_shl(z).wrapping_shr(2).wrapping_pow(3);
    let mixed = shifted.wrapping_add_unsigned(z).wrapping_sub_unsigned(5);
    let bits = (!x & y | x ^ 0x55).count_ones() + (z >> 30 << 1);
    bits.wrapping_add_signed(mixed).wrapping_sub_signed(y.signum()) ^ x.abs_diff(y).min(z).max(1)
}

#[epilogue(isa = ["avx2"])]
fn may_overflow(x: i16, y: i16) -> i16 {
    (x + y - 1).abs().clamp(0, 99) * -y
}

#[epilogue(isa = ["avx2", "neon"])]
fn conversions(x: i64, byte: i8, word: u16, half: f16, brain: bf16) -> bf16 {
    let whole = i64::from(byte) ^ x as u8 as i64 ^ i64::from(word) ^ (x > 0) as i64;
    let real = f64::from(half.to_f32() * f32::from(brain)) + whole as f64;
    bf16::from_f32(real as f32 + f16::from_f32(real as u64 as f32).to_f32())
}

#[epilogue(isa = ["avx2"])]
fn constants(x: i32) -> f32 {
    let step = (if x > 0 { STEP as u16 } else { 1 } * 2) as f32;
    let scale = if ENABLED { WEIGHTS.each[1] } else { const { 1.0 / 3.0 } };
    ((x >> SHIFT) & i32::MAX) as f32 * scale + step + HALF.to_f32() * std::f32::consts::LN_2
}

#[microkernel(isa = ["avx2"], mr = 4, nr = 1, unroll = 1)]
fn hamming(acc: u64, a: u8, b: u8) -> u64 {
    acc + (a ^ b).count_ones() as u64
}

#[microkernel(isa = ["avx2"], mr = 8, nr = 1, unroll = 1, identity = f16::ZERO)]
fn halves(acc: f16, a: f16, b: f16) -> f16 {
    acc + a * b
}

#[test]
fn every_variant_agrees_with_its_function() -> Outcome {
    statements::TABLE.verify()?;
    floats::TABLE.verify()?;
    elementary::TABLE.verify()?;
    integers::TABLE.verify()?;
    may_overflow::TABLE.verify()?;
    conversions::TABLE.verify()?;
    constants::TABLE.verify()?;
    hamming::TABLE.verify()?;
    Ok(halves::TABLE.verify()?)
}

#[test]
fn elementary_functions_are_the_library_s_own() {
    fn all<T: math::Real>(x: T) -> [T; 4] {
        [math::exp(x), math::ln(x), math::tanh(x), math::erf(x)]
    }
    let [exp, ln, tanh, erf] = all(0.3);
    assert_eq!(elementary(0.3), exp + ln * tanh - erf);
    assert!((math::exp(1.0) - std::f64::consts::E).abs() < 2e-15);
}
