//! Detection on x86-64.

use raw_cpuid::{CacheType, CpuId};

pub const TIERS: &[&str] = &["avx512", "avx2", "avx", "portable"];

/// The standard library also checks that the OS saves the feature's registers, except for F16C.
#[inline]
pub fn has(feature: &str) -> bool {
    match feature {
        "avx" => is_x86_feature_detected!("avx"),
        "avx2" => is_x86_feature_detected!("avx2"),
        "avxvnni" => is_x86_feature_detected!("avxvnni"),
        "bmi2" => is_x86_feature_detected!("bmi2"),
        "f16c" => is_x86_feature_detected!("f16c") && is_x86_feature_detected!("avx"),
        "fma" => is_x86_feature_detected!("fma"),
        "avx512f" => is_x86_feature_detected!("avx512f"),
        "avx512bf16" => is_x86_feature_detected!("avx512bf16"),
        "avx512bw" => is_x86_feature_detected!("avx512bw"),
        "avx512dq" => is_x86_feature_detected!("avx512dq"),
        "avx512fp16" => is_x86_feature_detected!("avx512fp16"),
        "avx512vl" => is_x86_feature_detected!("avx512vl"),
        "avx512vnni" => is_x86_feature_detected!("avx512vnni"),
        "avx512vpopcntdq" => is_x86_feature_detected!("avx512vpopcntdq"),
        _ => false,
    }
}

pub fn model() -> Option<String> {
    Some(CpuId::new().get_processor_brand_string()?.as_str().trim().to_owned())
}

pub fn amd_family() -> Option<u8> {
    let cpu = CpuId::new();
    cpu.get_vendor_info().filter(|vendor| vendor.as_str() == "AuthenticAMD")?;
    Some(cpu.get_feature_info()?.family_id())
}

/// Zero for a level that is not reported.
pub fn caches() -> [usize; 3] {
    let mut sizes = [0; 3];
    // A broken hypervisor may never end the list.
    for cache in CpuId::new().get_cache_parameters().into_iter().flatten().take(16) {
        let level = usize::from(cache.level()).wrapping_sub(1);
        if level < sizes.len() && cache.cache_type() != CacheType::Instruction {
            let line = cache.coherency_line_size() * cache.physical_line_partitions();
            sizes[level] = (line * cache.associativity()).saturating_mul(cache.sets());
        }
    }
    sizes
}
