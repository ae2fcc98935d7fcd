//! Stochastic rounding to half floats, in plain Rust, and its noise. The compiler's `stochastic.rs` explains the method.

use std::mem::MaybeUninit;

use half::{bf16, f16};

use super::stored::Stored;

/// The noise repeats after this many elements, so that it stays in L1.
const PERIOD: usize = 1024;
const ULP_OF_F16: f32 = f16::EPSILON.to_f32_const();

/// `f16` and `bf16`. Sealed.
#[allow(private_bounds, reason = "it seals the trait")]
pub trait HalfFloat: crate::Number + Stochastic {}

impl HalfFloat for f16 {}
impl HalfFloat for bf16 {}

pub(crate) trait Stochastic: Stored {
    /// At 1.
    const ULP: f32;
    /// Numbers below this power of two have its ulp.
    const LEAST_BINADE: f32;

    fn toward_zero(value: f32) -> Self;

    /// One of the two neighbours of a number, by an element of [`Noise`].
    #[inline]
    fn round(value: f32, noise: f32) -> Self {
        let binade = (value.to_bits() & f32::INFINITY.to_bits()).max(Self::LEAST_BINADE.to_bits());
        let binade = f32::from_bits(binade).copysign(value);
        Self::toward_zero(binade.mul_add(noise * (Self::ULP / ULP_OF_F16), value))
    }
}

impl Stochastic for f16 {
    const ULP: f32 = ULP_OF_F16;
    const LEAST_BINADE: f32 = f16::MIN_POSITIVE.to_f32_const();

    #[inline]
    fn toward_zero(value: f32) -> Self {
        let nearest = f16::from_f32(value);
        f16::from_bits(nearest.to_bits() - u16::from(nearest.to_f32().abs() > value.abs()))
    }
}

impl Stochastic for bf16 {
    const ULP: f32 = bf16::EPSILON.to_f32_const();
    // Its subnormals are those of `f32`, and noise of that size would be slow to compute.
    const LEAST_BINADE: f32 = 0.0;

    #[inline]
    fn toward_zero(value: f32) -> Self {
        bf16::from_bits((value.to_bits() >> 16) as u16)
    }
}

/// A finite number stays finite. Any NaN must be quiet.
#[doc(hidden)]
#[inline]
pub fn toward_zero<T: HalfFloat>(value: f32) -> T {
    T::toward_zero(value)
}

/// The random fractions of an ulp of `f16` for one call. Each index takes a row of them from a random start.
#[derive(Clone, Copy)]
pub(crate) struct Noise {
    keys: u64,
}

impl Noise {
    /// Evenly spaced, and shuffled.
    const FRACTIONS: &[f32; PERIOD] = &{
        let (mut fractions, mut at) = ([0.0; PERIOD], 0);
        while at < PERIOD {
            let other = (mix(0, at as u64) % (at as u64 + 1)) as usize;
            fractions[at] = fractions[other];
            fractions[other] = at as f32 / PERIOD as f32 * ULP_OF_F16;
            at += 1;
        }
        fractions
    };

    #[inline]
    pub fn new(seed: u64) -> Self {
        Self { keys: mix(seed, 0) }
    }

    /// The elements that have a row of this width at every start.
    #[inline]
    pub fn len(width: usize) -> usize {
        width.saturating_add(PERIOD)
    }

    /// The seed moves all fractions by some odd eighths of their spacing. So none is zero, which an infinite
    /// ulp would make a NaN, and none has bits below the last of a normal `f32`.
    #[inline]
    pub fn fill(self, elements: &mut [MaybeUninit<f32>]) {
        let eighths = (mix(self.keys, 0) % 4 * 2 + 1) as f32;
        let shift = eighths / (8 * PERIOD) as f32 * ULP_OF_F16;
        for period in elements.chunks_mut(PERIOD) {
            period
                .iter_mut()
                .zip(Self::FRACTIONS)
                .for_each(|(it, base)| _ = it.write(base + shift));
        }
    }

    /// The element at which the index at this position starts. The hash is of 32 bits, so that it vectorises.
    #[inline(always)]
    pub fn start(self, position: usize) -> usize {
        let bits = (position as u32).wrapping_add(self.keys as u32).wrapping_mul(0x21f0_aaad);
        let bits = (bits ^ bits >> 15 ^ (self.keys >> 32) as u32).wrapping_mul(0x735a_2d97);
        (bits >> (u32::BITS - PERIOD.ilog2())) as usize
    }
}

/// SplitMix64's output for this step of its sequence.
#[inline]
pub(crate) const fn mix(seed: u64, step: u64) -> u64 {
    let bits = seed.wrapping_add(step.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Every fraction that any seed gives.
    fn fractions() -> Vec<f32> {
        let mut all = BTreeSet::new();
        for seed in 0..64 {
            let mut elements = [MaybeUninit::uninit(); PERIOD];
            Noise::new(seed).fill(&mut elements);
            // SAFETY: they were filled.
            all.extend(elements.map(|it| unsafe { it.assume_init() }.to_bits()));
        }
        all.into_iter().map(f32::from_bits).collect()
    }

    #[test]
    fn f16_goes_to_a_neighbour_and_is_right_on_average() {
        let fractions = fractions();
        assert_eq!(fractions.len(), 4096);
        for bits in (0..f16::MAX.to_bits()).step_by(93).chain([0x3ff, 0x400, 0x3bff, 0x3c00]) {
            for (sign, share) in [(1.0, 0.0), (-1.0, 0.0), (1.0, 0.001), (-1.0, 0.37), (1.0, 0.999)]
            {
                let [low, high] = [bits, bits + 1].map(|it| sign * f16::from_bits(it).to_f32());
                let round = |&noise| f16::round(low + share * (high - low), noise).to_f32();
                let moved = fractions.iter().map(round).filter(|it| it.to_bits() != low.to_bits());
                let ups = moved.inspect(|&it| assert_eq!(it, high)).count();
                let slack = if share == 0.0 { 0.0 } else { 1.0 };
                assert!(
                    (ups as f32 - 4096.0 * share).abs() <= slack,
                    "{ups} from {low} by {share}"
                );
            }
        }
    }

    #[test]
    fn f16_saturates_but_infinities_and_nans_stay() {
        let noise = 0.75 * ULP_OF_F16;
        assert_eq!([65519.0, -1e30].map(|it| f16::round(it, noise)), [f16::MAX, f16::MIN]);
        assert_eq!(f16::round(f32::NEG_INFINITY, noise), f16::NEG_INFINITY);
        assert_eq!(bf16::round(f32::INFINITY, noise), bf16::INFINITY);
        let least_nan = f32::from_bits(f32::INFINITY.to_bits() + 1);
        assert!(f16::round(least_nan, noise).is_nan() && bf16::round(least_nan, noise).is_nan());
    }
}
