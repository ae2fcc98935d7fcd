//! Detection on x86-64.

use std::arch::x86_64::{__cpuid_count, CpuidResult};

pub const TIERS: &[&str] = &["avx512", "avx2", "avx", "portable"];

/// The standard library also checks that the OS saves the feature's registers, except for F16C.
#[inline]
pub fn has(feature: &str) -> bool {
    macro_rules! detect {
        ($($name:tt)*) => { $((feature == $name && is_x86_feature_detected!($name)))||* };
    }
    detect!("avx" "avx2" "avxvnni" "bmi2" "fma" "avx512f" "avx512bf16" "avx512bw" "avx512dq")
        || detect!("avx512fp16" "avx512vl" "avx512vnni" "avx512vpopcntdq")
        || (detect!("f16c") && is_x86_feature_detected!("avx"))
}

/// EAX, EBX, ECX and EDX, or zeros for a leaf that the CPU lacks. The crates that decode CPUID take
/// a tenth of the whole build, for the four leaves that are read here.
fn cpuid(leaf: u32, subleaf: u32) -> [u32; 4] {
    const EXTENDED: u32 = 1 << 31;
    // SAFETY: every x86-64 CPU has the instruction. Later versions of Rust call it safe.
    #[allow(unused_unsafe)]
    let [limit, CpuidResult { eax, ebx, ecx, edx }] =
        unsafe { [__cpuid_count(leaf & EXTENDED, 0), __cpuid_count(leaf, subleaf)] };
    if leaf <= limit.eax { [eax, ebx, ecx, edx] } else { [0; 4] }
}

pub fn model() -> Option<String> {
    let words = [2, 3, 4].map(|leaf| cpuid(0x8000_0000 + leaf, 0).map(u32::to_le_bytes));
    let name = str::from_utf8(words.as_flattened().as_flattened()).ok()?;
    Some(name.split('\0').next()?.trim().to_owned()).filter(|name| !name.is_empty())
}

pub fn amd_family() -> Option<u32> {
    let (vendor, signature) = (cpuid(0, 0)[1].to_le_bytes(), cpuid(1, 0)[0]);
    // "AuthenticAMD". The family is the sum of two fields.
    (&vendor == b"Auth").then_some((signature >> 8 & 0xf) + (signature >> 20 & 0xff))
}

/// Zero for a level that is not reported.
pub fn caches() -> [usize; 3] {
    const INSTRUCTIONS: u32 = 2;
    // Intel's leaf and AMD's have one layout, and each vendor leaves the other's empty.
    let leaf = if cpuid(4, 0)[0] & 0x1f != 0 { 4 } else { 0x8000_001d };
    let mut sizes = [0; 3];
    // A broken hypervisor may never end the list.
    let caches = (0..16).map(|at| cpuid(leaf, at)).take_while(|cache| cache[0] & 0x1f != 0);
    for [eax, ebx, sets, _] in caches.filter(|cache| cache[0] & 0x1f != INSTRUCTIONS) {
        // The ways, partitions, bytes in a line, and sets, each less one.
        let factors = [ebx >> 22, ebx >> 12 & 0x3ff, ebx & 0xfff, sets];
        if let Some(size) = sizes.get_mut(((eax >> 5 & 7) as usize).wrapping_sub(1)) {
            *size = factors.into_iter().fold(1usize, |all, it| all.saturating_mul(it as usize + 1));
        }
    }
    sizes
}
