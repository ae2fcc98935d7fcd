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
    /// One of the two neighbours of a number, by some bits of `noise`.
    fn round(value: f32, noise: u32) -> f32;
}

impl Stochastic for f16 {
    #[inline]
    fn round(value: f32, noise: u32) -> f32 {
        const ULP: f32 = f16::EPSILON.to_f32_const();
        let binade = (value.to_bits() & f32::INFINITY.to_bits())
            .max(f16::MIN_POSITIVE.to_f32_const().to_bits());
        let per_ulp = f32::from_bits(ULP.recip().to_bits() + 1f32.to_bits() - binade);
        let offset = f32::from_bits(noise & 0xfff << 11 | 1f32.to_bits());
        ((value * per_ulp + offset).floor() * ULP - ULP) * f32::from_bits(binade)
    }
}

impl Stochastic for bf16 {
    #[inline]
    fn round(value: f32, noise: u32) -> f32 {
        if value.is_nan() {
            value
        } else {
            f32::from_bits((value.to_bits() + (noise >> 16)) & u32::MAX << 16)
        }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn f16_goes_to_a_neighbour_and_is_right_on_average() {
        for bits in (0..f16::MAX.to_bits()).step_by(93).chain([0x3ff, 0x400, 0x3bff, 0x3c00]) {
            for (sign, share) in [(1.0, 0.0), (-1.0, 0.0), (1.0, 0.001), (-1.0, 0.37), (1.0, 0.999)]
            {
                let [low, high] = [bits, bits + 1].map(|it| sign * f16::from_bits(it).to_f32());
                let results =
                    (0..4096).map(|noise| f16::round(low + share * (high - low), noise << 11));
                let ups =
                    results.filter(|&it| it != low).inspect(|&it| assert_eq!(it, high)).count();
                let slack = if share == 0.0 { 0.0 } else { 1.0 };
                assert!(
                    (ups as f32 - 4096.0 * share).abs() <= slack,
                    "{ups} from {low} by {share}"
                );
            }
        }
    }
}
