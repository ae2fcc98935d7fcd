//! What bounds sparse Adagrad: the divider in cache, and the moving of rows outside it.

use std::hint::black_box;

use crate::timing::Entry;

/// The memory traffic of an update with none of its arithmetic: reads one element in each cache
/// line of the batch, and rewrites one in each line of the indexed rows. Tables come with their
/// widths, the widest first. Rows are prefetched `ahead` indices early, unless that is 0.
pub fn traffic(mut tables: [(&mut [f32], usize); 2], batch: &[f32], indices: &[i64], ahead: usize) {
    const PER_CACHE_LINE: usize = 16;
    let (width, zero) = (tables[0].1, black_box(0));
    for (at, (&index, batch)) in indices.iter().zip(batch.chunks_exact(width)).enumerate() {
        let upcoming = indices.get(at + ahead).filter(|_| ahead > 0);
        for (column, read) in batch.iter().enumerate().step_by(PER_CACHE_LINE) {
            for (table, width) in tables.iter_mut().filter(|table| column < table.1) {
                if let Some(&upcoming) = upcoming {
                    prefetch(&table[upcoming as usize * *width + column]);
                }
                let element = &mut table[index as usize * *width + column];
                *element = f32::from_bits(element.to_bits() | read.to_bits() & zero);
            }
        }
    }
}

fn prefetch(_element: &f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_element).cast());
    }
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
