//! Stochastic rounding to half floats, in plain Rust. The compiler's `stochastic.rs` explains the method.

use half::{bf16, f16};

use super::stored::Stored;

pub(crate) const TABLE_STEP: u32 = 0x9e37_79b9;

/// `f16` and `bf16`. Sealed.
#[allow(private_bounds, reason = "it seals the trait")]
pub trait HalfFloat: crate::Number + Stochastic {}

impl HalfFloat for f16 {}
impl HalfFloat for bf16 {}

pub(crate) trait Stochastic: Stored {
    /// One of the two neighbours of a number, by the top bits of `noise`.
    fn round(value: f32, noise: u32) -> f32;
}

impl Stochastic for f16 {
    #[inline]
    fn round(value: f32, noise: u32) -> f32 {
        let least = f16::MIN_POSITIVE.to_f32_const();
        let shift = if value.abs() < least { least } else { 0.0 };
        (drop_bits(value.abs() + shift, noise, 13) - shift).copysign(value)
    }
}

impl Stochastic for bf16 {
    #[inline]
    fn round(value: f32, noise: u32) -> f32 {
        drop_bits(value, noise, 16)
    }
}

#[inline]
fn drop_bits(value: f32, noise: u32, count: u32) -> f32 {
    f32::from_bits((value.to_bits() + (noise >> (32 - count))) & (u32::MAX << count))
}

/// The random word of an index, as the table at this position among the parameters takes it.
#[doc(hidden)]
#[inline]
pub fn noise_of_table(word: u32, position: usize) -> u32 {
    word.wrapping_add(TABLE_STEP.wrapping_mul(position as u32))
}

/// SplitMix64's output for this step of its sequence.
#[inline]
pub(crate) fn mix(seed: u64, step: u64) -> u64 {
    let bits = seed.wrapping_add(step.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
