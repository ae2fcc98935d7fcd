//! What this CPU is, and what it can run.

// Miri cannot run assembly, so it gets the portable variants.
#[cfg_attr(all(target_arch = "x86_64", not(miri)), path = "x86.rs")]
#[cfg_attr(all(target_arch = "aarch64", not(miri)), path = "aarch64.rs")]
#[cfg_attr(any(miri, not(any(target_arch = "x86_64", target_arch = "aarch64"))), path = "other.rs")]
mod arch;

use once_cell::sync::Lazy;

/// This architecture's ISAs, highest first.
pub(crate) const TIERS: &[&str] = arch::TIERS;

pub(crate) const CACHE_LINE: usize = 64;

/// Whether so many bytes may reach into one more cache line than their number needs. `starts` is the union of the bits
/// of the addresses at which they may start.
#[inline]
pub(crate) fn may_straddle(starts: usize, bytes: usize) -> bool {
    let alignment = 1 << (starts | CACHE_LINE).trailing_zeros();
    bytes.wrapping_sub(1) % CACHE_LINE >= alignment
}

/// Into L2, which has room for more outstanding misses than L1. It does nothing but on x86-64.
#[inline(always)]
pub(crate) fn prefetch(_address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(_address.cast());
    }
}

/// The sizes of one core's data caches, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Caches {
    /// The first level.
    pub l1: usize,
    /// The second level.
    pub l2: usize,
    /// The last level, which other cores share.
    pub l3: usize,
}

impl Caches {
    /// Replaces what no real cache measures, as virtual machines report, with common sizes.
    pub(crate) fn plausible([l1, l2, l3]: [usize; 3]) -> Self {
        let within = |size: usize, least: usize, most: usize, usual: usize| {
            if (least << 10..=most << 10).contains(&size) { size } else { usual << 10 }
        };
        let l2 = within(l2, 128, 32 << 10, 512);
        Self { l1: within(l1, 16, 256, 32), l2, l3: within(l3, 1 << 10, 2 << 20, 8 << 10).max(l2) }
    }
}

/// The caches from which block sizes are derived. Sizes that the CPU does not report are guessed.
pub fn caches() -> Caches {
    static CACHES: Lazy<Caches> = Lazy::new(|| Caches::plausible(arch::caches()));
    *CACHES
}

/// The CPU's name for itself, or else the name of its architecture.
pub fn model() -> &'static str {
    static MODEL: Lazy<Option<String>> = Lazy::new(arch::model);
    MODEL.as_deref().unwrap_or(std::env::consts::ARCH)
}

/// `None` unless the CPU is AMD's. Zen 3 and Zen 4 are family 19h, and Zen 5 is 1Ah.
pub(crate) fn amd_family() -> Option<u32> {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    return arch::amd_family();
    #[cfg(not(all(target_arch = "x86_64", not(miri))))]
    None
}

/// Whether 512-bit arithmetic lowers the clock, as on the first CPUs that had it.
pub(crate) fn is_slowed_by_avx512() -> bool {
    has("avx512f") && !has("avx512vpopcntdq")
}

/// Whether both the CPU and the OS support a feature, named as in `#[target_feature]`. Features
/// that no kernel uses count as absent.
#[inline]
pub fn has(feature: &str) -> bool {
    arch::has(feature)
}
