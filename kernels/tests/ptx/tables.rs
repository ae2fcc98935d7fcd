//! Where the `ptx` variant sits, and what its listing holds.

use kernels::{Row, adagrad_kernel, epilogue, microkernel, stock};
use ptx_interpreter::Module;

use crate::module;

const LIMIT: u32 = 0xfeed_beef;

#[microkernel(isa = "ptx", mr = 2, nr = 3)]
fn everywhere(acc: u32, a: u32, b: u32) -> u32 {
    acc.wrapping_add((a ^ b).min(LIMIT))
}

#[microkernel(isa = ["ptx"])]
fn listed(acc: f32, a: f32, b: f32) -> f32 {
    acc + a * b
}

#[adagrad_kernel(isa = ["ptx"], block_size = [8, 1024])]
fn descend(w: &mut Row, g: Row) {
    *w -= g;
}

#[epilogue(isa = ["ptx"])]
fn double(x: f32) -> f32 {
    x + x
}

#[test]
fn the_variant_is_in_the_table_and_is_never_selected() {
    let of_fold: Vec<_> = listed::TABLE.variants().iter().map(|v| (v.isa(), v.can_run())).collect();
    let of_rule: Vec<_> =
        descend::TABLE.variants().iter().map(|v| (v.isa(), v.can_run())).collect();
    let of_epilogue = double::TABLE.variants().iter().map(|v| (v.isa(), v.can_run())).collect();
    for variants in [of_fold, of_rule, of_epilogue] {
        assert_eq!(variants, [("ptx", false), ("portable", true)]);
    }
    let selected = [
        listed::TABLE.selected().isa(),
        descend::TABLE.selected().isa(),
        double::TABLE.selected().isa(),
    ];
    assert_eq!(selected, ["portable"; 3]);
}

#[test]
fn naming_ptx_alone_keeps_every_cpu() {
    assert!(everywhere::ASSEMBLY.iter().any(|listing| listing.isa() == "avx2"));
    assert!(everywhere::TABLE.variants().iter().any(|variant| variant.to_string() == "ptx 2×3"));
    everywhere::TABLE.verify().unwrap();
}

#[test]
fn a_row_too_wide_for_registers_is_not_unrolled() {
    assert_eq!(descend::TABLE.variants()[0].block_sizes().collect::<Vec<_>>(), [8]);
}

#[test]
fn each_listing_is_a_whole_module() {
    for listings in [everywhere::ASSEMBLY, descend::ASSEMBLY, double::ASSEMBLY] {
        assert!(module(listings).starts_with(".version"));
        Module::parse(module(listings)).unwrap();
    }
    assert!(module(everywhere::ASSEMBLY).contains("feedbeef;"));
    assert!(!module(listed::ASSEMBLY).contains("fma"), "only `fast_math` fuses");
}

#[test]
fn stock_kernels_have_ptx_only_with_the_feature() {
    let has_ptx = stock::sgemm::ASSEMBLY.iter().any(|listing| listing.isa() == "ptx");
    assert_eq!(has_ptx, cfg!(feature = "cuda"));
}
