//! Architectures, and Miri, that have only the portable variants.

pub const TIERS: &[&str] = &["portable"];

pub fn has(_feature: &str) -> bool {
    false
}

pub fn model() -> Option<String> {
    None
}

pub fn caches() -> [usize; 3] {
    [0; 3]
}
