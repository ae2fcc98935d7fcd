//! Converts runs between `f16` and `f32`, in hardware where it is safe to.
//!
//! On x86 `half` is built without its own detection, which would use F16C even where the OS has
//! not enabled the AVX registers.

use half::f16;
use half::slice::HalfFloatSliceExt;

/// So many are converted at once.
pub const LANES: usize = 8;

pub fn widen(from: &[f16], to: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    if crate::cpu::has("f16c") {
        // SAFETY: the CPU and the OS support the feature.
        return unsafe { f16c::widen(from, to) };
    }
    from.convert_to_f32_slice(to);
}

pub fn narrow(from: &[f32], to: &mut [f16]) {
    #[cfg(target_arch = "x86_64")]
    if crate::cpu::has("f16c") {
        // SAFETY: the CPU and the OS support the feature.
        return unsafe { f16c::narrow(from, to) };
    }
    to.convert_from_f32_slice(from);
}

#[cfg(target_arch = "x86_64")]
mod f16c {
    use std::arch::x86_64::{
        __m128i, __m256, _MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph,
    };
    use std::mem::transmute;

    use half::f16;

    #[target_feature(enable = "f16c")]
    pub fn widen(from: &[f16], to: &mut [f32]) {
        // SAFETY: any bits are a value of each of these types.
        by_eights(from, to, |halves| unsafe {
            transmute::<__m256, [f32; 8]>(_mm256_cvtph_ps(transmute::<[f16; 8], __m128i>(halves)))
        });
    }

    #[target_feature(enable = "f16c")]
    pub fn narrow(from: &[f32], to: &mut [f16]) {
        // SAFETY: any bits are a value of each of these types.
        by_eights(from, to, |singles| unsafe {
            let singles = transmute::<[f32; 8], __m256>(singles);
            transmute::<__m128i, [f16; 8]>(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(singles))
        });
    }

    #[inline(always)]
    fn by_eights<From: Copy + Default, To: Copy>(
        from: &[From],
        to: &mut [To],
        convert: impl Fn([From; 8]) -> [To; 8],
    ) {
        let ((from, from_rest), (to, to_rest)) = (from.as_chunks(), to.as_chunks_mut());
        for (to, &from) in to.iter_mut().zip(from) {
            *to = convert(from);
        }
        if !from_rest.is_empty() {
            let mut padded = [From::default(); 8];
            padded[..from_rest.len()].copy_from_slice(from_rest);
            to_rest.copy_from_slice(&convert(padded)[..from_rest.len()]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_any_length_convert_as_single_values_do() {
        for length in 0..20 {
            let singles: Vec<f32> = (0..length).map(|at| (at as f32 - 4.3).powi(5) / 7.0).collect();
            let (mut halves, mut widened) = (vec![f16::NAN; length], vec![f32::NAN; length]);
            narrow(&singles, &mut halves);
            widen(&halves, &mut widened);
            for at in 0..length {
                let half = f16::from_f32_const(singles[at]);
                assert_eq!((halves[at], widened[at]), (half, half.to_f32_const()));
            }
        }
    }
}
