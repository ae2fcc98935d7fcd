//! Detection on aarch64, where only the OS may ask the CPU about itself.

use std::arch::is_aarch64_feature_detected;

pub use os::{caches, model};

pub const TIERS: &[&str] = &["neon", "portable"];

pub fn has(feature: &str) -> bool {
    match feature {
        "neon" => is_aarch64_feature_detected!("neon"),
        "bf16" => is_aarch64_feature_detected!("bf16"),
        "dotprod" => is_aarch64_feature_detected!("dotprod"),
        "fhm" => is_aarch64_feature_detected!("fhm"),
        "fp16" => is_aarch64_feature_detected!("fp16"),
        "i8mm" => is_aarch64_feature_detected!("i8mm"),
        _ => false,
    }
}

#[cfg(target_vendor = "apple")]
mod os {
    use std::ffi::CStr;

    /// A setting's bytes, followed by zeros.
    fn setting<const N: usize>(name: &CStr) -> Option<[u8; N]> {
        let (mut value, mut length) = ([0; N], N);
        // SAFETY: the call writes at most `length` bytes to `value`, and sets nothing.
        let status = unsafe {
            let keep = std::ptr::null_mut();
            libc::sysctlbyname(name.as_ptr(), value.as_mut_ptr().cast(), &mut length, keep, 0)
        };
        (status == 0).then_some(value)
    }

    pub fn model() -> Option<String> {
        let name = setting::<128>(c"machdep.cpu.brand_string")?;
        Some(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned())
    }

    /// Those of a performance core. Its cluster shares the second level, which is also the last.
    pub fn caches() -> [usize; 3] {
        let number = |name| setting(name).map_or(0, usize::from_le_bytes);
        let shared = number(c"hw.perflevel0.l2cachesize");
        let sharers = number(c"hw.perflevel0.cpusperl2").max(1);
        [number(c"hw.perflevel0.l1dcachesize"), shared / sharers, shared]
    }
}

#[cfg(not(target_vendor = "apple"))]
mod os {
    use std::fs;

    pub fn model() -> Option<String> {
        None
    }

    /// Those of the first core, as Linux lists them. Zero for a level that is not listed.
    pub fn caches() -> [usize; 3] {
        let mut sizes = [0; 3];
        for (level, size) in (0..8).filter_map(data_cache) {
            if let Some(slot) = sizes.get_mut(level.wrapping_sub(1)) {
                *slot = size;
            }
        }
        sizes
    }

    /// The level and size of a cache, unless it is for instructions.
    fn data_cache(index: usize) -> Option<(usize, usize)> {
        let folder = format!("/sys/devices/system/cpu/cpu0/cache/index{index}");
        let read = |name| fs::read_to_string(format!("{folder}/{name}")).ok();
        let kibibytes: usize = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
        let level = read("level")?.trim().parse().ok()?;
        (read("type")?.trim() != "Instruction").then(|| (level, kibibytes.saturating_mul(1024)))
    }
}
