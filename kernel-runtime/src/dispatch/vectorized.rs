//! Lets rustc vectorise a loop of the drivers for more than the target's baseline.

/// Calls `work` with AVX2 enabled, if that may be selected. Only what is inlined into it gains, so it
/// and its callees should be `#[inline(always)]`.
#[inline]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        use once_cell::sync::Lazy;

        #[target_feature(enable = "avx2")]
        #[inline]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        static HAS_AVX2: Lazy<bool> =
            Lazy::new(|| super::Requirements::cpu("avx2", &["avx2"]).can_be_selected());
        if *HAS_AVX2 {
            // SAFETY: the CPU has AVX2.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}

/// As [`vectorized`], but with AVX-512 where that may be selected and does not lower the clock.
#[inline]
pub fn widely_vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        use once_cell::sync::Lazy;

        #[target_feature(enable = "avx512f")]
        #[inline]
        fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        static HAS_AVX512: Lazy<bool> = Lazy::new(|| {
            super::Requirements::cpu("avx512", &["avx512f"]).can_be_selected()
                && !crate::cpu::is_slowed_by_avx512()
        });
        if *HAS_AVX512 {
            // SAFETY: the CPU has AVX-512.
            return unsafe { with_avx512(work) };
        }
    }
    vectorized(work)
}
