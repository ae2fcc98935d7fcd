//! The pipeline from an annotated function to routines. The tests of `kernels` run them.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ItemFn;

use super::options::Options;
use super::{legalize, source, tiling};
use crate::compile::compile;
use crate::ir::{Pool, Routine};
use crate::schedule::fixed::{self, Size};
use crate::schedule::step::Step;
use crate::schedule::tile::{self, Operands, Tile};
use crate::target::{Isa, Target};

fn function(ty: TokenStream, body: TokenStream) -> ItemFn {
    syn::parse_quote!(fn step(acc: #ty, a: #ty, b: #ty) -> #ty { #body })
}

fn product(ty: TokenStream) -> ItemFn {
    function(ty, quote!(a.mul_add(b, acc)))
}

fn options(attributes: &[TokenStream]) -> Options {
    Options::parse(attributes.to_vec()).unwrap()
}

/// The plain target of `isa`, and the step in each role for it.
fn steps(options: &Options, function: &ItemFn, isa: Isa) -> (Target, Vec<Step>) {
    let source = source::read(function, options).unwrap();
    legalize(&source, isa, options).unwrap().pop().unwrap()
}

fn tile_of(arguments: TokenStream, function: &ItemFn, isa: Isa) -> Result<(usize, usize), String> {
    let options = options(&[arguments]);
    let (target, mut steps) = steps(&options, function, isa);
    let tiling = tiling::choose(&mut steps, &options.tuning(isa).unwrap(), target);
    tiling.map(|tiling| (tiling.mr, tiling.nr)).map_err(|error| error.to_string())
}

fn text(
    (arguments, function): (TokenStream, ItemFn),
    isa: Isa,
    schedule: impl FnOnce(&Step, Target, &mut Pool) -> Routine,
) -> String {
    let (target, steps) = steps(&options(&[arguments]), &function, isa);
    let pool = &mut Pool::default();
    compile(&schedule(&steps[0], target, pool), pool).unwrap().text
}

/// The whole of a 2×2×1 product, which is little more than the step.
fn fixed_text(arguments: TokenStream, function: ItemFn, isa: Isa) -> String {
    text((arguments, function), isa, |step, target, pool| {
        fixed::schedule(step, Size { m: 2, n: 2, k: 1 }, (1, 2), target, pool)
    })
}

#[test]
fn packed_tile() {
    let operands = Operands::Packed { prefetch: 4 };
    let tile = Tile { vectors: 2, columns: 2, masked: false, unroll: 1, operands };
    let kernel = (quote!(), product(quote!(f64)));
    let schedule = |step: &_, target, pool: &mut _| tile::schedule(step, tile, target, pool);
    insta::assert_snapshot!(text(kernel, Isa::Avx512, schedule));
}

#[test]
fn min_plus() {
    let step = function(quote!(f32), quote!(acc.min(a + b)));
    insta::assert_snapshot!(fixed_text(quote!(identity = f32::INFINITY), step, Isa::Avx2));
}

#[test]
fn wide_multiply_without_the_instruction() {
    let step = function(quote!(u64), quote!(acc + a * b));
    insta::assert_snapshot!(fixed_text(quote!(), step, Isa::Avx2));
}

#[test]
fn a_sum_of_products_is_fused_only_with_fast_math() {
    let step = || function(quote!(f64), quote!(acc + a * b));
    assert!(!fixed_text(quote!(), step(), Isa::Avx2).contains("vfmadd"));
    assert!(fixed_text(quote!(fast_math), step(), Isa::Avx2).contains("vfmadd"));
}

#[test]
fn a_step_is_compiled_twice_only_if_its_operands_differ() {
    let roles =
        |body| steps(&options(&[quote!()]), &function(quote!(f32), body), Isa::Avx2).1.len();
    assert_eq!(roles(quote!(a.mul_add(b, acc))), 1);
    assert_eq!(roles(quote!(acc + a / b)), 2);
}

#[test]
fn a_given_tile_is_kept() {
    for ty in [quote!(f32), quote!(f64)] {
        assert_eq!(tile_of(quote!(mr = 24, nr = 4), &product(ty), Isa::Avx512), Ok((24, 4)));
    }
    assert_eq!(tile_of(quote!(mr = 5, nr = 3), &product(quote!(f64)), Isa::Avx2), Ok((5, 3)));
}

#[test]
fn the_compiler_s_tile_fills_most_registers() {
    for (isa, lanes, at_least) in [(Isa::Avx2, 8, 12), (Isa::Avx512, 16, 24)] {
        let (mr, nr) = tile_of(quote!(), &product(quote!(f32)), isa).unwrap();
        assert!(mr / lanes * nr >= at_least, "{mr}×{nr} on {isa:?}");
    }
}

#[test]
fn the_tile_that_an_error_suggests_fits() {
    let step = product(quote!(f64));
    for tile in [quote!(mr = 24, nr = 4), quote!(mr = 8, nr = 32), quote!(mr = 512, nr = 32)] {
        let error = tile_of(tile, &step, Isa::Avx2).unwrap_err();
        assert!(error.contains("registers, and avx2 has 16"), "{error}");
        let suggested = error.split('`').nth(1).unwrap().parse().unwrap();
        assert!(tile_of(suggested, &step, Isa::Avx2).is_ok(), "{error}");
    }
}

#[test]
fn isa_names_a_top_tier_or_an_exact_list() {
    let mr_of = |attributes: &[TokenStream]| {
        let options = options(attributes);
        [Isa::Avx512, Isa::Avx2].map(|isa| Some(options.tuning(isa)?.mr.map(|mr| mr.value)))
    };
    assert_eq!(mr_of(&[quote!(mr = 8)]), [Some(Some(8)), Some(Some(8))]);
    assert_eq!(mr_of(&[quote!(mr = 8, isa = "avx512")]), [Some(Some(8)), Some(None)]);
    assert_eq!(mr_of(&[quote!(mr = 8, isa = "avx2")]), [None, Some(Some(8))]);
    assert_eq!(mr_of(&[quote!(mr = 8, isa = ["avx512"])]), [Some(Some(8)), None]);
    let stacked = [quote!(mr = 8), quote!(mr = 4, isa = "avx2")];
    assert_eq!(mr_of(&stacked), [Some(Some(8)), Some(Some(4))]);
}

#[test]
fn an_expansion_is_rust_and_the_same_every_time() {
    let step = function(quote!(i16), quote!(acc.max(a - (b >> 2))));
    let arguments = quote!(identity = i16::MIN, mr = 9, nr = 2, m = 3, n = 3, k = 3);
    let [first, second] = [(); 2].map(|()| super::compile(vec![arguments.clone()], &step).unwrap());
    assert_eq!(first.to_string(), second.to_string());
    syn::parse2::<syn::File>(first).unwrap();
}

#[test]
fn neon_tile() {
    let operands = Operands::Packed { prefetch: 4 };
    let tile = Tile { vectors: 2, columns: 3, masked: true, unroll: 1, operands };
    let kernel = (quote!(), product(quote!(f64)));
    let schedule = |step: &_, target, pool: &mut _| tile::schedule(step, tile, target, pool);
    insta::assert_snapshot!(text(kernel, Isa::Neon, schedule));
}

#[test]
fn avx_unfuses_with_fast_math_and_is_skipped_without() {
    let step = product(quote!(f32));
    let text = fixed_text(quote!(fast_math), step.clone(), Isa::Avx);
    assert!(text.contains("vmulps") && !text.contains("vfmadd"), "{text}");

    let exact = options(&[quote!()]);
    let source = source::read(&step, &exact).unwrap();
    assert!(legalize(&source, Isa::Avx, &exact).unwrap().is_empty());
}
