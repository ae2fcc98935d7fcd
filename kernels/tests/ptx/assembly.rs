//! A real `ptxas` on the generated modules.

use kernels::gpu::ptx::{Options, Ptxas};
use kernels::{Listing, epilogues, microkernel, stock};

use crate::{module, operations, products, updates};

const TARGETS: [&str; 5] = ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"];
/// The other GPUs that `ptxas` 13.0 knows. The products are the closest to their register limit.
const MORE_TARGETS: [&str; 7] = ["sm_86", "sm_87", "sm_88", "sm_89", "sm_103", "sm_110", "sm_121"];

#[microkernel(isa = ["ptx"])]
fn quantized(acc: i32, a: u8, b: i8) -> i32 {
    acc + i32::from(a) * i32::from(b)
}

fn assert_no_spills(name: &str, text: &str, targets: &[&str]) {
    let ptxas = Ptxas::find().unwrap();
    for target in targets {
        let cubin = ptxas.assemble(text, target.parse().unwrap(), &Options::new()).unwrap();
        assert!(!cubin.entries().is_empty() && !cubin.log().contains("warning"), "{}", cubin.log());
        for entry in cubin.entries() {
            let memory = [entry.spill_store_bytes(), entry.spill_load_bytes(), entry.stack_bytes()];
            assert_eq!(memory, [0; 3], "{name} for {target}:\n{}", cubin.log());
            println!("{name} {} {target}: {} registers", entry.name(), entry.registers());
        }
    }
}

/// A product's module with an epilogue's, as loading joins them.
fn joined(product: &[Listing], epilogue: &[Listing]) -> String {
    let product = module(product);
    [module(epilogue), &product[product.find("// The product.").unwrap()..]].concat()
}

#[test]
#[ignore = "needs ptxas"]
fn stock_products() {
    let targets = [&TARGETS[..], &MORE_TARGETS].concat();
    assert_no_spills("sgemm", module(stock::sgemm::ASSEMBLY), &targets);
    assert_no_spills("dgemm", module(stock::dgemm::ASSEMBLY), &targets);
}

#[test]
#[ignore = "needs ptxas"]
fn stock_epilogues() {
    use epilogues::*;
    let on_floats = [
        bias::ASSEMBLY,
        bias_relu::ASSEMBLY,
        gelu::ASSEMBLY,
        bias_gelu::ASSEMBLY,
        gelu_tanh::ASSEMBLY,
        bias_gelu_tanh::ASSEMBLY,
        bias_to_f16::ASSEMBLY,
        bias_to_bf16::ASSEMBLY,
    ];
    let on_integers = [
        dequantize::ASSEMBLY,
        dequantize_per_channel::ASSEMBLY,
        requantize::ASSEMBLY,
        requantize_per_channel::ASSEMBLY,
        requantize_i8::ASSEMBLY,
        requantize_i8_per_channel::ASSEMBLY,
    ];
    let on_floats = on_floats.map(|epilogue| joined(stock::sgemm::ASSEMBLY, epilogue));
    let on_integers = on_integers.map(|epilogue| joined(quantized::ASSEMBLY, epilogue));
    for (at, text) in on_floats.iter().chain(&on_integers).enumerate() {
        assert_no_spills(&format!("epilogue {at}"), text, &TARGETS);
    }
}

#[test]
#[ignore = "needs ptxas"]
fn stock_rules() {
    for (adagrad, is_counted) in updates::stock() {
        let table = if is_counted { adagrad.counter(&[], 1) } else { adagrad }.table();
        let text = table.variants().iter().find_map(|variant| variant.ptx()).unwrap();
        assert_no_spills(table.name(), text, &TARGETS);
    }
}

#[test]
#[ignore = "needs ptxas"]
fn user_kernels() {
    let folds = [
        products::hash::ASSEMBLY,
        products::min_plus::ASSEMBLY,
        products::widened::ASSEMBLY,
        products::minkowski::ASSEMBLY,
    ];
    let all = operations::listings()
        .into_iter()
        .chain(folds)
        .chain([updates::intricate::ASSEMBLY, updates::narrow::ASSEMBLY]);
    for (at, listings) in all.enumerate() {
        assert_no_spills(&format!("kernel {at}"), module(listings), &TARGETS[..1]);
    }
    let text = joined(stock::sgemm::ASSEMBLY, products::everything::ASSEMBLY);
    assert_no_spills("everything", &text, &TARGETS[..1]);
    assert_no_spills(
        "alibi",
        &joined(stock::sgemm::ASSEMBLY, products::alibi::ASSEMBLY),
        &TARGETS[..1],
    );
}
