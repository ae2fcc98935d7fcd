//! What the attribute makes of a function. The tests of `kernels` run the routines.

use quote::quote;
use syn::{ItemFn, parse_quote};

use super::{source, tier};
use crate::ir::Pool;
use crate::schedule::elementwise::{self, Formula, Plan};
use crate::target::Isa;

fn read(mut function: ItemFn) -> source::Source {
    let markers = source::take_markers(&mut function);
    source::read(&function, &markers).unwrap()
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
    for marker in [quote!(), quote!(#[per_row]), quote!(#[per_element])] {
        let source =
            read(parse_quote!(fn f(x: f32, #(#marker #names: f32),*) -> f32 { x #(+ #names)* }));
        let variants = tier(&parse_quote!(f), &source, Isa::Avx2, &mut Pool::default()).unwrap();
        assert_eq!(variants.len(), 1);
    }
}
