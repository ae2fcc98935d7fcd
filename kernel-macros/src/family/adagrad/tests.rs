//! From an annotated rule to its routines. The tests of `kernels` run them.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{ItemFn, parse_quote};

use super::{Adagrad, assemble};
use crate::compile::Assembly;
use crate::family::testing::{expansion, read};
use crate::ir::Pool;
use crate::schedule::rows::rule::Rule;
use crate::target::Isa;

fn elementwise() -> ItemFn {
    parse_quote! {
        fn adagrad(w: &mut Row, h: &mut Row, g: Row, lr: f32, eps: f32) {
            *h += g * g;
            *w -= lr * g / (h.sqrt() + eps);
        }
    }
}

fn rowwise() -> ItemFn {
    parse_quote! {
        fn rowwise(w: &mut Row, h: &mut f32, g: Row, lr: f32, eps: f32) {
            *h += (g * g).mean();
            *w -= lr / (h.sqrt() + eps) * g;
        }
    }
}

fn rule(function: ItemFn) -> Rule {
    read::<Adagrad>(&[quote!()], function).body.rule
}

fn assembly(function: &ItemFn, isa: Isa, width: Option<usize>) -> Assembly {
    assemble(&rule(function.clone()), isa.target().unwrap(), width, &mut Pool::default())
        .ok()
        .unwrap()
}

fn text(function: &ItemFn, isa: Isa, width: Option<usize>) -> String {
    assembly(function, isa, width).text
}

/// The routine for rows of one short vector.
pub fn leanest(function: ItemFn, isa: Isa) -> Vec<Assembly> {
    vec![assembly(&function, isa, Some(4))]
}

fn refusal(arguments: TokenStream, function: ItemFn) -> String {
    expansion::<Adagrad>(arguments, &function).unwrap_err()
}

#[test]
fn small_routines_are_as_reviewed() {
    insta::assert_snapshot!("elementwise_32_avx512", text(&elementwise(), Isa::Avx512, Some(32)));
    insta::assert_snapshot!("rowwise_any_avx512", text(&rowwise(), Isa::Avx512, None));
    insta::assert_snapshot!("rowwise_8_neon", text(&rowwise(), Isa::Neon, Some(8)));
}

#[test]
fn a_listed_width_has_no_loop_but_those_over_rows() {
    let backward_jumps = |width| {
        let text = text(&rowwise(), Isa::Avx2, width);
        text.lines().filter(|line| line.starts_with("    j") && line.ends_with('b')).count()
    };
    // Those over runs and over their indices; at any width, one for each pass too.
    assert_eq!((backward_jumps(Some(100)), backward_jumps(None)), (2, 4));
}

#[test]
fn independent_sums_share_a_pass() {
    let sums_of_each_stage = |function: ItemFn| -> Vec<usize> {
        let stages = rule(function).stages();
        stages.iter().map(|stage| stage.reductions.len()).collect()
    };
    let function = |body| parse_quote!(fn rule(w: &mut Row, g: Row) { *w -= #body; });
    assert_eq!(sums_of_each_stage(function(quote!(g))), [0]);
    assert_eq!(sums_of_each_stage(function(quote!(g * w.sum() / g.sum()))), [2, 0]);
    assert_eq!(sums_of_each_stage(function(quote!(g * (g - g.mean()).sum()))), [1, 1, 0]);
}

#[test]
fn a_rule_too_large_for_the_registers_spills() {
    let sums =
        (0..9).map(|offset| f64::from(offset) + 0.5).map(proc_macro2::Literal::f64_unsuffixed);
    let function: ItemFn =
        parse_quote!(fn rule(h: &mut f32, g: Row) { #(*h += (g + #sums).sum();)* });
    let spills = |isa| assembly(&function, isa, None).frame.is_some();
    assert!(spills(Isa::Avx2) && !spills(Isa::Avx512));
}

#[test]
fn a_pass_may_take_any_number_of_scalars() {
    let offsets = (0..100u8).map(f32::from);
    let function = parse_quote!(fn rule(w: &mut Row, lr: f32) { #(*w *= lr + #offsets;)* });
    assert!(leanest(function, Isa::Avx2)[0].frame.is_some());
}

#[test]
fn more_values_than_a_frame_holds_get_narrower_vectors() {
    let names: Vec<_> = (0..=600usize).map(|at| quote::format_ident!("x{at}")).collect();
    let (earlier, later) = (&names[..600], &names[1..]);
    let calls = earlier.rchunks(2).map(|pair| quote!(*w = w.mul_add(#(#pair),*);));
    let function = parse_quote! {
        fn rule(w: &mut Row, x0: Row) { #(let #later = #earlier.abs();)* *w = x600; #(#calls)* }
    };
    assert_eq!(assembly(&function, Isa::Avx512, Some(16)).target.vector_bytes, 32);
}

#[test]
fn passes_that_repeat_each_other_count_towards_the_limit() {
    let passes = std::iter::repeat_n(quote!(g = g.erf() - g.sum();), 300);
    let function = parse_quote!(fn rule(w: &mut Row, mut g: Row) { #(#passes)* *w = g; });
    assert!(refusal(quote!(), function).contains("the limit is 20000000"));
}

#[test]
fn rows_are_told_from_scalars() {
    let function = |body| parse_quote!(fn rule(w: &mut Row, h: &mut f32, g: Row) { #body });
    assert!(refusal(quote!(), function(quote!(*h = g;))).contains("assigns a row to one number"));
    assert!(refusal(quote!(), function(quote!(*w = *h;))).contains("assigns one number to a row"));
    assert!(refusal(quote!(), function(quote!(*w = g as f64 as f32;))).contains("only `f32`"));
    assert!(refusal(quote!(), function(quote!(*w = *w;))).contains("writes nothing"));
    // rustc refuses these, and the schedule must not fail before it can.
    for body in [quote!(*h = h.sum();), quote!(*w += 1.0f32.sum();)] {
        expansion::<Adagrad>(quote!(block_size = 3), &function(body)).unwrap();
    }
}
