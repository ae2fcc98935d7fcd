//! The FMA peak of one core: independent multiply-adds in registers, and nothing else.

use crate::timing::Entry;

/// A loop that keeps every FMA unit busy.
#[derive(Clone, Copy)]
pub struct Peak {
    run: unsafe fn(),
    flops: usize,
    repeats: usize,
}

/// What stands for one step of a fold.
const FMA: u8 = 0;
const MIN_PLUS: u8 = 1;
const PAIRS: u8 = 2;

impl Peak {
    /// The loop for floats of `element_bytes` in the widest vectors allowed, if the CPU has one.
    pub fn detect(element_bytes: usize, avx2_only: bool) -> Option<Self> {
        Self::of(widest_loop::<FMA>(avx2_only), element_bytes)
    }

    /// The like for f32, with an add and a minimum in place of each multiply-add.
    pub fn of_min_plus(avx2_only: bool) -> Option<Self> {
        Self::of(widest_loop::<MIN_PLUS>(avx2_only), size_of::<f32>())
    }

    /// The like for integers with no dot-product instruction: `vpmaddwd` and an add, on x86.
    pub fn of_pairs(avx2_only: bool) -> Option<Self> {
        Self::of(widest_loop::<PAIRS>(avx2_only), size_of::<i16>())
    }

    /// The like for bytes, if the CPU has AVX-512 with VNNI.
    pub fn of_quads() -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx512vnni") {
            use std::arch::x86_64::*;

            #[target_feature(enable = "avx512vnni")]
            fn quads() {
                chains(_mm512_set1_epi8(1), |a, b, c| _mm512_dpbusd_epi32(c, a, b));
            }
            return Self::of(Some((quads, 64)), size_of::<i8>());
        }
        None
    }

    /// Makes each call about this many operations. The best of many short calls would dodge the
    /// interruptions that a long product cannot.
    pub fn lasting(self, flops: f64) -> Self {
        Self { repeats: (flops as usize / self.flops).max(1), ..self }
    }

    fn of(found: Option<(unsafe fn(), usize)>, element_bytes: usize) -> Option<Self> {
        let (run, vector_bytes) = found?;
        Some(Self { run, repeats: 1, flops: 2 * STEPS * CHAINS * vector_bytes / element_bytes })
    }

    /// The loop as an entry, to take turns with the contenders.
    pub fn entry<'a, S>(self) -> Entry<'a, S> {
        // SAFETY: `widest_loop` checked the CPU's features.
        Entry::new(move |_| (0..self.repeats).for_each(|_| unsafe { (self.run)() }))
    }

    /// The floating-point operations in one call of [`Self::entry`].
    pub fn flops(self) -> f64 {
        (self.flops * self.repeats) as f64
    }
}

const STEPS: usize = 10_000;
/// Enough to hide a latency of six cycles on two units, and few enough for sixteen registers.
const CHAINS: usize = 12;

/// A loop and its vectors' bytes. An FMA takes as long in f64 as in f32, so one loop serves both.
#[cfg(target_arch = "x86_64")]
fn widest_loop<const STEP: u8>(avx2_only: bool) -> Option<(unsafe fn(), usize)> {
    use std::arch::x86_64::*;

    #[target_feature(enable = "avx512bw")]
    fn avx512<const STEP: u8>() {
        chains(_mm512_set1_ps(0.5), |a, b, c| match STEP {
            MIN_PLUS => _mm512_min_ps(_mm512_add_ps(a, c), b),
            PAIRS => {
                let [a, c] = [_mm512_castps_si512(a), _mm512_castps_si512(c)];
                _mm512_castsi512_ps(_mm512_add_epi32(c, _mm512_madd_epi16(a, c)))
            }
            _ => _mm512_fmadd_ps(a, b, c),
        });
    }
    #[target_feature(enable = "avx2,fma")]
    fn avx2<const STEP: u8>() {
        chains(_mm256_set1_ps(0.5), |a, b, c| match STEP {
            MIN_PLUS => _mm256_min_ps(_mm256_add_ps(a, c), b),
            PAIRS => {
                let [a, c] = [_mm256_castps_si256(a), _mm256_castps_si256(c)];
                _mm256_castsi256_ps(_mm256_add_epi32(c, _mm256_madd_epi16(a, c)))
            }
            _ => _mm256_fmadd_ps(a, b, c),
        });
    }

    if !avx2_only && is_x86_feature_detected!("avx512bw") {
        Some((avx512::<STEP>, 64))
    } else {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"))
            .then_some((avx2::<STEP>, 32))
    }
}

#[cfg(target_arch = "aarch64")]
fn widest_loop<const STEP: u8>(_avx2_only: bool) -> Option<(unsafe fn(), usize)> {
    use std::arch::aarch64::*;

    #[target_feature(enable = "neon")]
    fn neon<const STEP: u8>() {
        chains(vdupq_n_f32(0.5), |a, b, c| match STEP {
            MIN_PLUS => vminnmq_f32(vaddq_f32(a, c), b),
            _ => vfmaq_f32(c, a, b),
        });
    }

    (STEP != PAIRS && std::arch::is_aarch64_feature_detected!("neon")).then_some((neon::<STEP>, 16))
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
fn widest_loop<const STEP: u8>(_avx2_only: bool) -> Option<(unsafe fn(), usize)> {
    None
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
fn chains<V: Copy>(value: V, fma: impl Fn(V, V, V) -> V) {
    use std::hint::black_box;

    let factor = black_box(value);
    let mut sums = [(); CHAINS].map(|()| black_box(value));
    for _ in 0..STEPS {
        for sum in &mut sums {
            *sum = fma(factor, factor, *sum);
        }
    }
    for sum in sums {
        black_box(sum);
    }
}
