//! The pipeline from an annotated function to routines. The tests of `kernels` run them.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ItemFn;

use super::{Microkernel, tiling};
use crate::compile::{Assembly, compile, compile_or_spill};
use crate::family::testing::{self, read};
use crate::family::{Family, pipeline};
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

/// The plain target of `isa`, and the step in each role for it.
fn steps(arguments: TokenStream, function: &ItemFn, isa: Isa) -> (Target, Vec<Step>) {
    let kernel: Microkernel = read(&[arguments], function.clone());
    let target = kernel.narrowed(isa.target().unwrap());
    (target, kernel.legalize(target).unwrap())
}

fn tile_of(arguments: TokenStream, function: &ItemFn, isa: Isa) -> Option<(usize, usize)> {
    let kernel: Microkernel = read(std::slice::from_ref(&arguments), function.clone());
    let (target, mut steps) = steps(arguments, function, isa);
    let tiling = tiling::choose(&mut steps, kernel.options.tuning(isa), target).ok()?;
    Some((tiling.mr, tiling.nr))
}

/// The tile of one accumulator, in each role.
pub fn leanest(function: ItemFn, isa: Isa) -> Vec<Assembly> {
    let (target, steps) = steps(quote!(identity = X), &function, isa);
    let tile = Tile::new(1, 1, false, Operands::Strided);
    let routine = |mut step: Step| {
        step.economy = step.leanest();
        let pool = &mut Pool::default();
        compile_or_spill(&tile::schedule(&step, tile, target, pool), pool).unwrap()
    };
    steps.into_iter().map(routine).collect()
}

fn expansion(arguments: TokenStream, function: &ItemFn) -> Result<String, String> {
    testing::expansion::<Microkernel>(arguments, function)
}

/// A step that has `count` values alive at once, in whatever order it is computed.
fn crowded(count: usize) -> ItemFn {
    let names: Vec<_> = (0..=count).map(|at| format_ident!("x{at}")).collect();
    let (later, reversed) = (&names[1..], names.iter().rev());
    let earlier = &names[..count];
    function(
        quote!(f32),
        quote!(let x0 = acc + a * b; #(let #later = #earlier.sqrt();)* #(#reversed)/ *),
    )
}

fn text(
    (arguments, function): (TokenStream, ItemFn),
    isa: Isa,
    schedule: impl FnOnce(&Step, Target, &mut Pool) -> Routine,
) -> String {
    let (target, steps) = steps(arguments, &function, isa);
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
    let tile = Tile::new(2, 2, false, operands);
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
    let count = |arguments, body| steps(arguments, &function(quote!(f32), body), Isa::Avx2).1.len();
    let roles = |body| count(quote!(fast_math), body);
    assert_eq!(count(quote!(), quote!(acc + (b - a).abs())), 2);
    assert_eq!(roles(quote!(a.mul_add(b, acc))), 1);
    assert_eq!(roles(quote!(acc + (b - a).abs())), 1);
    assert_eq!(roles(quote!(let d = a - b; d.mul_add(d, acc))), 1);
    assert_eq!(roles(quote!(acc + a / b)), 2);
    assert_eq!(roles(quote!(let d = a - b; acc + d * d.abs())), 2);
    assert_eq!(roles(quote!(let d = a - b; acc + d.mul_add(d, d))), 2);
}

#[test]
fn a_kernel_gets_a_variant_for_each_set_of_extensions_that_changes_it() {
    let labels = |ty: TokenStream, body| -> Vec<String> {
        let kernel: Microkernel = read(&[quote!(fast_math)], function(ty, body));
        let targets = pipeline::legalize(&kernel, Isa::Avx512.target().unwrap()).unwrap();
        targets.into_iter().map(|(target, _)| target.label()).collect()
    };
    assert_eq!(labels(quote!(f32), quote!(acc + a * b)), ["avx512"]);
    assert_eq!(labels(quote!(f16), quote!(acc + a * b)), ["avx512_fp16", "avx512"]);
    assert_eq!(
        labels(quote!(u32), quote!(acc + a.count_ones() * b)),
        ["avx512_vpopcntdq", "avx512"]
    );
}

#[test]
fn a_user_s_kernel_on_narrow_operands_is_widened_too() {
    let is_widened = |function: ItemFn| {
        expansion(quote!(isa = ["avx2"]), &function).unwrap().contains("wide24x4_packed")
    };
    assert!(is_widened(syn::parse_quote! {
        fn product(acc: f32, a: f16, b: f16) -> f32 { a.to_f32().mul_add(b.to_f32(), acc) }
    }));
    assert!(!is_widened(product(quote!(f32))));
}

#[test]
fn one_routine_serves_every_width() {
    let tile = Tile { narrowest: 1, ..Tile::new(1, 3, false, Operands::Strided) };
    let schedule = |step: &_, target, pool: &mut _| tile::schedule(step, tile, target, pool);
    insta::assert_snapshot!(text((quote!(), product(quote!(f32))), Isa::Avx2, schedule));
}

#[test]
fn a_given_tile_is_kept() {
    for ty in [quote!(f32), quote!(f64)] {
        assert_eq!(tile_of(quote!(mr = 24, nr = 4), &product(ty), Isa::Avx512), Some((24, 4)));
    }
    assert_eq!(tile_of(quote!(mr = 5, nr = 3), &product(quote!(f64)), Isa::Avx2), Some((5, 3)));
}

#[test]
fn a_partial_vector_leaves_registers_for_a_wide_tile() {
    let avx512 = [(8, 14), (24, 12), (47, 9)].map(|tile| (Isa::Avx512, tile));
    for (isa, (mr, nr)) in [(Isa::Avx2, (4, 4)), (Isa::Avx2, (12, 6))].into_iter().chain(avx512) {
        let [rows, columns] = [mr, nr].map(proc_macro2::Literal::usize_unsuffixed);
        let found = tile_of(quote!(mr = #rows, nr = #columns), &product(quote!(f32)), isa);
        assert_eq!(found, Some((mr, nr)), "{isa:?}");
    }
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
        let error = expansion(quote!(#tile, isa = ["avx2"]), &step).unwrap_err();
        assert!(error.contains("registers, and avx2 has 16"), "{error}");
        let suggested: TokenStream = error.split('`').nth(1).unwrap().parse().unwrap();
        assert!(expansion(quote!(#suggested, isa = ["avx2"]), &step).is_ok(), "{error}");
    }
}

#[test]
fn a_routine_that_needs_more_registers_than_the_trial_did_still_compiles() {
    let step = function(quote!(f64), quote!(acc * 0.75 + (a - 2.0 * b)));
    assert!(!expansion(quote!(identity = 0.0), &step).unwrap().contains("__frame"));
}

#[test]
fn a_ladder_needs_no_memory_and_leaves_room_for_a_tile() {
    let rungs: Vec<_> = (0..20u8).map(f32::from).collect();
    for subject in [quote!(a * b), quote!(a)] {
        let ladder = quote!(#(if #subject < #rungs { acc + #rungs * b } else)* { acc });
        for isa in [Isa::Avx512, Isa::Avx2, Isa::Avx, Isa::Neon] {
            let step = function(quote!(f32), ladder.clone());
            assert!(tile_of(quote!(), &step, isa).unwrap().1 > 1, "{subject} on {isa:?}");
        }
    }
}

#[test]
fn only_the_compiler_s_own_tile_spills() {
    let arguments = quote!(identity = 1.0, isa = ["avx2"]);
    assert!(expansion(arguments.clone(), &crowded(20)).unwrap().contains("__frame"));
    for side in [quote!(mr = 8), quote!(nr = 1)] {
        let error = expansion(quote!(#arguments, #side), &crowded(20)).unwrap_err();
        assert!(
            error.contains("needs 22 vector registers") && error.contains("leave out"),
            "{error}"
        );
    }
}

#[test]
#[cfg(feature = "avx512")]
fn a_step_is_refused_if_its_frame_would_not_fit_a_small_stack() {
    let names: Vec<_> = (0..=600usize).map(|at| format_ident!("x{at}")).collect();
    let (earlier, later) = (&names[..600], &names[1..]);
    let calls = earlier.rchunks(2).map(|pair| quote!(let y = y.mul_add(#(#pair),*);));
    let body =
        quote!(let x0 = a * b; #(let #later = #earlier.sqrt();)* let y = x600; #(#calls)* acc + y);
    let error = expansion(quote!(), &function(quote!(f32), body)).unwrap_err();
    assert!(error.contains("the limit is 512"), "{error}");
}

#[test]
fn a_long_step_has_few_routines() {
    let calls = std::iter::repeat_n(quote!(.erf()), 100);
    let step = function(quote!(f32), quote!(acc + (a * b) #(#calls)*));
    let routines = expansion(quote!(isa = ["avx2"]), &step).unwrap().matches("asm !").count();
    assert!(routines <= 11, "{routines}");
    let error = expansion(quote!(m = 32, n = 32, k = 32), &step).unwrap_err();
    assert!(error.contains("the limit is 20000000"), "{error}");
}

#[test]
#[cfg(feature = "avx512")]
fn isa_names_a_top_tier_or_an_exact_list() {
    let mr_of = |attributes: &[TokenStream]| {
        let given =
            crate::family::Attributes::parse(attributes.to_vec(), Microkernel::KEYS).unwrap();
        let kernel: Microkernel = read(attributes, product(quote!(f32)));
        let mr = |isa| given.includes(isa).then(|| kernel.options.tuning(isa).sides()[0]);
        [Isa::Avx512, Isa::Avx2].map(mr)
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
    let [first, second] = [(); 2].map(|()| expansion(arguments.clone(), &step).unwrap());
    assert_eq!(first, second);
    syn::parse_file(&first).unwrap();
}

#[test]
fn neon_tile() {
    let operands = Operands::Packed { prefetch: 4 };
    let tile = Tile::new(2, 3, true, operands);
    let kernel = (quote!(), product(quote!(f64)));
    let schedule = |step: &_, target, pool: &mut _| tile::schedule(step, tile, target, pool);
    insta::assert_snapshot!(text(kernel, Isa::Neon, schedule));
}

#[test]
fn avx_unfuses_with_fast_math_and_is_skipped_without() {
    let step = product(quote!(f32));
    let text = fixed_text(quote!(fast_math), step.clone(), Isa::Avx);
    assert!(text.contains("vmulps") && !text.contains("vfmadd"), "{text}");

    let exact: Microkernel = read(&[quote!()], step);
    assert!(exact.legalize(Isa::Avx.target().unwrap()).is_err());
}
