//! What bounds sparse Adagrad: the divider in cache, and the fetching of rows outside it.

use crate::timing::Entry;

/// Reads one element from each cache line of the indexed rows, and does nothing else.
pub fn touch(table: &[f32], width: usize, indices: &[i64]) -> u32 {
    const PER_CACHE_LINE: usize = 16;
    let mut bits = 0;
    for &index in indices {
        let row = &table[index as usize * width..][..width];
        bits = row.iter().step_by(PER_CACHE_LINE).fold(bits, |bits, x| bits ^ x.to_bits());
    }
    bits
}

#[cfg(target_arch = "x86_64")]
const STEPS: usize = 1000;

/// A loop of independent roots and divisions in the widest vectors allowed, and the elements that
/// one call covers. `None` if the CPU has neither AVX-512 nor AVX2.
#[cfg(target_arch = "x86_64")]
pub fn divider<'a, S>(avx2_only: bool) -> Option<(Entry<'a, S>, usize)> {
    use std::arch::x86_64::{
        _mm256_div_ps, _mm256_set1_ps, _mm256_sqrt_ps, _mm512_div_ps, _mm512_set1_ps,
        _mm512_sqrt_ps,
    };

    #[target_feature(enable = "avx512f")]
    fn avx512() {
        repeat(_mm512_set1_ps(0.3), |x| _mm512_div_ps(x, _mm512_sqrt_ps(x)));
    }
    #[target_feature(enable = "avx2")]
    fn avx2() {
        repeat(_mm256_set1_ps(0.3), |x| _mm256_div_ps(x, _mm256_sqrt_ps(x)));
    }
    #[inline(always)]
    fn repeat<V: Copy>(value: V, step: impl Fn(V) -> V) {
        for _ in 0..STEPS {
            std::hint::black_box(step(std::hint::black_box(value)));
        }
    }

    let (run, lanes): (unsafe fn(), _) = if !avx2_only && is_x86_feature_detected!("avx512f") {
        (avx512, 16)
    } else {
        is_x86_feature_detected!("avx2").then_some((avx2 as unsafe fn(), 8))?
    };
    // SAFETY: the CPU has the loop's features.
    Some((Entry::new(move |_| unsafe { run() }), STEPS * lanes))
}

/// Only x86 has FBGEMM to race.
#[cfg(not(target_arch = "x86_64"))]
pub fn divider<'a, S>(_avx2_only: bool) -> Option<(Entry<'a, S>, usize)> {
    None
}
