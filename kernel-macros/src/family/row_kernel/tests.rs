//! From an annotated function of rows to its steps. The tests of `kernels` run them.

use quote::quote;
use syn::{ItemFn, parse_quote};

use super::{Legal, RowKernel, for_step, routine};
use crate::compile::Assembly;
use crate::family::Family;
use crate::family::testing::read;
use crate::graph::Op;
use crate::ir::Pool;
use crate::schedule::rows::rule::{Extent, Role};
use crate::target::Isa;

fn kernel(function: ItemFn) -> RowKernel {
    read(&[quote!()], function)
}

/// The streaming routine of each step and then any pipeline, or none if the ISA lacks an operation.
pub fn routines(function: ItemFn, isa: Isa) -> Vec<Assembly> {
    let (kernel, target) = (kernel(function), isa.target().unwrap());
    let pieces = kernel.legalize(target).unwrap_or_default();
    let steps: Vec<_> = kernel.program.steps.iter().zip(&pieces).collect();
    let assemble = |&step: &Legal| {
        routine(&kernel.program, &[step], true, for_step(step.0, target), &mut Pool::default())
            .ok()
            .unwrap()
    };
    steps
        .iter()
        .map(assemble)
        .chain(kernel.pipeline(&steps, target, &mut Pool::default()))
        .collect()
}

fn softmax(parameters: proc_macro2::TokenStream, output: proc_macro2::TokenStream) -> RowKernel {
    kernel(parse_quote! {
        fn softmax(#parameters) {
            let e = (*x - x.reduce_max()).exp();
            #output = e / e.sum();
        }
    })
}

fn scratch_rows(kernel: &RowKernel) -> usize {
    let scratch = &kernel.program.places[kernel.body.rule.operands.len()..];
    scratch.iter().filter(|place| place.role == Role::Table).count()
}

#[test]
fn exponentials_are_computed_once() {
    let in_place = softmax(quote!(x: &mut Row), quote!(*x));
    let rounded = softmax(quote!(#[stored(f16)] y: &mut Row, x: &Row), quote!(*y));
    for kernel in [&in_place, &rounded] {
        let fuses = |step: &&super::Step| {
            step.piece.graph.contains(&step.piece.roots(), |node| node.op == Op::MulAdd)
        };
        assert_eq!(kernel.program.steps.iter().filter(fuses).count(), 1);
    }
    // They wait in the output, unless it would round them.
    assert_eq!((scratch_rows(&in_place), scratch_rows(&rounded)), (0, 1));
}

#[test]
fn a_row_s_scalars_are_a_step_of_their_own() {
    let kernel = kernel(parse_quote! {
        fn rms_norm(y: &mut Row, x: Row, eps: f32) { *y = x * ((x * x).mean() + eps).sqrt().recip(); }
    });
    let extents: Vec<Extent> = kernel.program.steps.iter().map(|step| step.extent).collect();
    assert_eq!(extents, [Extent::Call, Extent::Element, Extent::Row, Extent::Element]);
}

#[test]
fn only_short_passes_share_a_loop() {
    let norm = kernel(parse_quote! {
        fn norm(y: &mut Row, x: Row) { *y = x - x.mean(); }
    });
    assert!(norm.program.is_pipelined());
    assert!(!softmax(quote!(x: &mut Row), quote!(*x)).program.is_pipelined());
}

#[test]
fn a_small_pass_is_as_reviewed() {
    let function = parse_quote!(
        fn scale(y: &mut Row, x: Row, #[per_row] by: f32) {
            *y = x * by;
        }
    );
    insta::assert_snapshot!("scale_avx512", routines(function, Isa::Avx512)[0].text);
}
