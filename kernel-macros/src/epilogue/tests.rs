//! What the attribute makes of a function. The tests of `kernels` run the routines.

use syn::{ItemFn, parse_quote};

use super::{formulas, routine, source};
use crate::compile::{Assembly, compile_or_spill};
use crate::ir::Pool;
use crate::schedule::elementwise::{self, Formula, Plan};
use crate::target::Isa;

fn read(mut function: ItemFn) -> source::Source {
    let markers = source::take_markers(&mut function);
    source::read(&function, &markers).unwrap()
}

/// A vector at a time, with every other parameter the same along a line.
pub fn leanest(function: ItemFn, isa: Isa) -> Vec<Assembly> {
    let (source, target, pool) =
        (read(function), isa.targets().pop().unwrap(), &mut Pool::default());
    let formula = Formula::new(&source.graph, source.result, target).unwrap();
    let plan = Plan { varying: u64::MAX / 3, vectors: 1, hoists: false };
    vec![compile_or_spill(&elementwise::schedule(&formula, plan, target, pool), pool).unwrap()]
}

fn spills(source: &source::Source, varying: u64, isa: Isa) -> bool {
    let (target, formula) = formulas(source, isa).unwrap().pop().unwrap();
    routine(&formula, varying, target, &mut Pool::default()).unwrap().frame.is_some()
}

#[test]
fn a_ladder_stays_in_registers() {
    let rungs: Vec<_> = (0..40u8).map(f32::from).collect();
    let source =
        read(parse_quote!(fn f(x: f32) -> f32 { #(if x < #rungs { x * #rungs } else)* { x } }));
    for isa in [Isa::Avx512, Isa::Avx2, Isa::Avx, Isa::Neon] {
        assert!(!spills(&source, 1, isa), "{isa:?}");
    }
}

#[test]
fn more_values_than_a_frame_holds_get_narrower_vectors() {
    let names: Vec<_> = (0..=600usize).map(|at| quote::format_ident!("x{at}")).collect();
    let (earlier, later) = (&names[..600], &names[1..]);
    let calls = earlier.rchunks(2).map(|pair| quote::quote!(let y = y.mul_add(#(#pair),*);));
    let source = read(parse_quote! {
        fn f(x0: f32) -> f32 { #(let #later = #earlier.sqrt();)* let y = x600; #(#calls)* y }
    });
    let (target, formula) = formulas(&source, Isa::Avx512).unwrap().pop().unwrap();
    let assembly = routine(&formula, 1, target, &mut Pool::default()).unwrap();
    assert_eq!(assembly.target.vector_bytes, 32);
}

#[test]
fn scaled_relu() {
    let source = read(parse_quote! {
        fn f(x: f32, #[per_row] scale: f32, #[per_col] bias: f32) -> f32 {
            x.mul_add(scale, bias).max(0.0)
        }
    });
    let (target, pool) = (Isa::Avx512.targets().pop().unwrap(), &mut Pool::default());
    let formula = Formula::new(&source.graph, source.result, target).unwrap();
    let plan = Plan { varying: 0b101, vectors: 2, hoists: true };
    let routine = elementwise::schedule(&formula, plan, target, pool);
    insta::assert_snapshot!(crate::compile::compile(&routine, pool).unwrap().text);
}

#[test]
fn the_number_of_arguments_is_not_limited_by_the_registers() {
    let names: Vec<_> = (0..31usize).map(|at| quote::format_ident!("p{at}")).collect();
    let source = read(parse_quote!(fn f(x: f32, #(#names: f32),*) -> f32 { x #(+ #names)* }));
    assert!(!spills(&source, 1, Isa::Avx2) && !spills(&source, u64::MAX, Isa::Avx2));
}
