//! Complex products from outside, on the ISA that is selected and then on each lower one.

mod case;
mod exact;
#[cfg(unix)]
mod guards;
mod options;
mod rounding;
#[path = "../support/mod.rs"]
mod support;

#[test]
fn on_each_lower_isa() {
    let table = kernels::stock::sgemm::TABLE;
    let runnable = table.variants().iter().filter(|variant| variant.can_run());
    let mut isas: Vec<_> = runnable.map(|variant| variant.isa()).collect();
    isas.dedup();
    for isa in isas.into_iter().skip_while(|&isa| isa != table.selected().isa()).skip(1) {
        let skips = ["--skip", "lower_isa", "--skip", "large"];
        support::child::run_tests(&skips, &[("KERNELS_ISA", isa)]);
    }
}
