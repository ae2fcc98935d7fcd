//! What the attribute makes of a function. The tests of `kernels` run the routines.

use syn::{ItemFn, parse_quote};

use super::{Epilogue, routine};
use crate::compile::{Assembly, compile_or_spill};
use crate::family::{Family, testing};
use crate::ir::Pool;
use crate::schedule::elementwise::{self, Plan};
use crate::target::Isa;

fn read(function: ItemFn) -> Epilogue {
    testing::read(&[quote::quote!()], function)
}

/// A vector at a time, with every other parameter the same along a line.
pub fn leanest(function: ItemFn, isa: Isa) -> Vec<Assembly> {
    let (epilogue, target, pool) = (read(function), isa.target().unwrap(), &mut Pool::default());
    let formula = epilogue.legalize(target).unwrap();
    let plan = Plan { varying: u64::MAX / 3, vectors: 1, hoists: false };
    vec![compile_or_spill(&elementwise::schedule(&formula, plan, target, pool), pool).unwrap()]
}

fn spills(epilogue: &Epilogue, varying: u64, isa: Isa) -> bool {
    assembly(epilogue, varying, isa).frame.is_some()
}

fn assembly(epilogue: &Epilogue, varying: u64, isa: Isa) -> Assembly {
    let target = isa.target().unwrap();
    routine(&epilogue.legalize(target).unwrap(), varying, target, &mut Pool::default())
        .ok()
        .unwrap()
}

#[test]
fn a_ladder_stays_in_registers() {
    let rungs: Vec<_> = (0..40u8).map(f32::from).collect();
    let epilogue =
        read(parse_quote!(fn f(x: f32) -> f32 { #(if x < #rungs { x * #rungs } else)* { x } }));
    for isa in [Isa::Avx512, Isa::Avx2, Isa::Avx, Isa::Neon] {
        assert!(!spills(&epilogue, 1, isa), "{isa:?}");
    }
}

#[test]
fn more_values_than_a_frame_holds_get_narrower_vectors() {
    let names: Vec<_> = (0..=600usize).map(|at| quote::format_ident!("x{at}")).collect();
    let (earlier, later) = (&names[..600], &names[1..]);
    let calls = earlier.rchunks(2).map(|pair| quote::quote!(let y = y.mul_add(#(#pair),*);));
    let epilogue = read(parse_quote! {
        fn f(x0: f32) -> f32 { #(let #later = #earlier.sqrt();)* let y = x600; #(#calls)* y }
    });
    assert_eq!(assembly(&epilogue, 1, Isa::Avx512).target.vector_bytes, 32);
}

#[test]
fn scaled_relu() {
    let epilogue = read(parse_quote! {
        fn f(x: f32, #[per_row] scale: f32, #[per_col] bias: f32) -> f32 {
            x.mul_add(scale, bias).max(0.0)
        }
    });
    let (target, pool) = (Isa::Avx512.target().unwrap(), &mut Pool::default());
    let formula = epilogue.legalize(target).unwrap();
    let plan = Plan { varying: 0b101, vectors: 2, hoists: true };
    let routine = elementwise::schedule(&formula, plan, target, pool);
    insta::assert_snapshot!(crate::compile::compile(&routine, pool).unwrap().text);
}

#[test]
fn the_number_of_arguments_is_not_limited_by_the_registers() {
    let names: Vec<_> = (0..31usize).map(|at| quote::format_ident!("p{at}")).collect();
    let epilogue = read(parse_quote!(fn f(x: f32, #(#names: f32),*) -> f32 { x #(+ #names)* }));
    assert!(!spills(&epilogue, 1, Isa::Avx2) && !spills(&epilogue, u64::MAX, Isa::Avx2));
}
