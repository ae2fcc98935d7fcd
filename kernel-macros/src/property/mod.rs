//! With no tile given, every valid body becomes assembly on every tier that has its operations.
//!
//! A whole expansion takes too long to make thousands of. So most bodies go through one ISA, in
//! each role, as far as the routine that the others fall back on, and only some are expanded.
//! `KERNELS_WHOLE_BODIES` says how many of each attribute to expand for every ISA instead.

mod bodies;

use std::panic;

use proc_macro2::TokenStream;
use syn::ItemFn;

use self::bodies::Writer;
use crate::compile::Assembly;
use crate::family::{self, adagrad, block_kernel, epilogue, microkernel, row_kernel};
use crate::target::Isa;
use crate::{Adagrad, BlockKernel, Epilogue, Invocation, Microkernel, RowKernel};

const BODIES: u64 = 700;
const EXPANDED_ONE_IN: u64 = 233;

struct Attribute {
    write: fn(&mut Writer) -> String,
    /// One of these is given.
    arguments: &'static [&'static str],
    /// The parameters with which PTX is sure to take it.
    most_on_gpu: usize,
    expand: fn(Invocation) -> TokenStream,
    /// The leanest routine of each role.
    leanest: fn(ItemFn, Isa) -> Vec<Assembly>,
}

impl Attribute {
    fn always_compiles(&self) {
        let whole = std::env::var("KERNELS_WHOLE_BODIES").ok().map(|count| count.parse().unwrap());
        let mut spilled = 0;
        for seed in 0..whole.unwrap_or(BODIES) {
            let mut writer = Writer::new(seed);
            let (text, mut rng) = ((self.write)(&mut writer), writer.rng);
            let mut isas = vec![Isa::Avx512, Isa::Avx2, Isa::Neon];
            isas.extend(writer.is_plain.then_some(Isa::Avx));
            isas.retain(|isa| isa.is_enabled());
            let (isa, arguments) =
                (*rng.choice(&isas).unwrap(), rng.choice(self.arguments).unwrap());

            let outcome = panic::catch_unwind(|| {
                let function: ItemFn = syn::parse_str(&text).unwrap();
                if whole.is_some() {
                    let ptx = if function.sig.inputs.len() <= self.most_on_gpu {
                        "isa = \"ptx\","
                    } else {
                        ""
                    };
                    self.expands(&format!("{ptx} {arguments}"), function.clone(), &isas);
                } else if seed % EXPANDED_ONE_IN == 0 {
                    self.expands(
                        &format!("isa = [{:?}], {arguments}", isa.name()),
                        function.clone(),
                        &[isa],
                    );
                }
                (self.leanest)(function, isa)
            });
            let routines =
                outcome.unwrap_or_else(|_| panic!("seed {seed}, with `{arguments}`: {text}"));
            spilled += usize::from(routines.iter().any(|routine| routine.frame.is_some()));
        }
        assert!(spilled > 0, "no body was large enough to spill");
    }

    fn expands(&self, arguments: &str, function: ItemFn, isas: &[Isa]) {
        let expansion =
            (self.expand)(Invocation::new(arguments.parse().unwrap(), function)).to_string();
        let refusal = expansion.split_once("compile_error").map(|(_, message)| message);
        assert_eq!(refusal, None);
        for isa in isas.iter().map(|isa| isa.name()) {
            assert!(expansion.contains(&format!("cpu ({isa:?}")), "it has no {isa} variant");
        }
    }
}

#[test]
fn every_step_compiles() {
    let arguments = &[
        "identity = X",
        "identity = X, fast_math",
        "identity = X, unroll = 3, prefetch = 0",
        "identity = X, m = 3, n = 7, k = 2",
    ];
    let (expand, leanest) = (family::expand::<Microkernel>, microkernel::tests::leanest);
    Attribute { write: Writer::step, arguments, most_on_gpu: 3, expand, leanest }.always_compiles();
}

#[test]
fn every_epilogue_compiles() {
    let (expand, leanest) = (family::expand::<Epilogue>, epilogue::tests::leanest);
    Attribute {
        write: Writer::epilogue,
        arguments: &["", "fast_math"],
        most_on_gpu: 8,
        expand,
        leanest,
    }
    .always_compiles();
}

#[test]
fn every_rule_compiles() {
    let arguments = &["", "fast_math", "block_size = [1, 21]"];
    let (expand, leanest) = (family::expand::<Adagrad>, adagrad::tests::leanest);
    Attribute { write: Writer::rule, arguments, most_on_gpu: 20, expand, leanest }
        .always_compiles();
}

#[test]
fn every_step_with_parameters_compiles() {
    let (expand, leanest) = (family::expand::<Microkernel>, microkernel::tests::leanest);
    let (write, arguments) =
        (Writer::step_with_parameters, &["identity = X", "identity = X, fast_math"]);
    Attribute { write, arguments, most_on_gpu: 11, expand, leanest }.always_compiles();
}

#[test]
fn every_row_kernel_compiles() {
    let (expand, leanest) = (family::expand::<RowKernel>, row_kernel::tests::routines);
    let (write, arguments) = (Writer::row_kernel, &["", "fast_math"]);
    Attribute { write, arguments, most_on_gpu: 0, expand, leanest }.always_compiles();
}

#[test]
fn every_block_kernel_compiles() {
    let (expand, leanest) = (family::expand::<BlockKernel>, block_kernel::tests::leanest);
    let arguments = &["bits = 3", "bits = 8, group = 16", "bits = 2, values = [-128, 0, 1, 127]"];
    Attribute { write: Writer::block_kernel, arguments, most_on_gpu: 0, expand, leanest }
        .always_compiles();
}
