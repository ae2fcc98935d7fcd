//! Products of half floats and narrow integers.

mod idioms;
mod known;
#[cfg(unix)]
mod layouts;
#[path = "../support/mod.rs"]
mod support;

#[test]
fn on_the_lower_tiers() {
    for isa in ["avx2", "portable"].into_iter().filter(|&isa| has_tier(isa)) {
        support::child::run_tests(&["known::", "layouts::"], &[("KERNELS_ISA", isa)]);
    }
}

fn has_tier(isa: &str) -> bool {
    kernels::stock::u8_i8::TABLE.variants().iter().any(|variant| variant.isa() == isa)
}
