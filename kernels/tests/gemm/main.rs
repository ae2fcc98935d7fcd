//! `Gemm` from outside, on the ISA that is selected and then on each lower one.

mod batches;
mod case;
#[path = "../support/counting.rs"]
mod counting;
mod edges;
mod errors;
mod fixed;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod float_mode;
mod folds;
#[cfg(unix)]
mod guards;
mod lu;
mod map;
mod memory;
mod packed;
mod packed_blocks;
mod parameters;
mod properties;
mod reductions;
mod settings;
mod sizes;
mod sums;
#[path = "../support/mod.rs"]
mod support;
mod threads;
mod triangles;
mod zero_points;

/// Tests that start processes of their own, or that no ISA bears on.
const ONCE_IS_ENOUGH: [&str; 6] =
    ["lower_isa", "errors::", "memory::", "settings::", "sizes::", "threads::"];

#[test]
fn on_each_lower_isa() {
    let table = folds::min_plus::TABLE;
    let mut isas: Vec<_> =
        table.variants().iter().filter(|v| v.can_run()).map(|v| v.isa()).collect();
    isas.dedup();
    let skips = ONCE_IS_ENOUGH.map(|name| ["--skip", name]);
    for isa in isas.into_iter().skip_while(|&isa| isa != table.selected().isa()).skip(1) {
        support::child::run_tests(skips.as_flattened(), &[("KERNELS_ISA", isa)]);
    }
}
