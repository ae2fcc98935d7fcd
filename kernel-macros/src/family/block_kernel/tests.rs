//! From a format to its routines. The tests of `kernels` run them.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{ItemFn, parse_quote};

use super::{BlockKernel, fastest};
use crate::compile::Assembly;
use crate::family::testing::{expansion, read};
use crate::family::{Family, pipeline};
use crate::ir::Pool;
use crate::schedule::blocks::{Hoisting, Program, products};
use crate::target::{Isa, Target};

fn affine() -> ItemFn {
    parse_quote! {
        fn affine(acc: f32, dot: f32, x_scale: f32, x_sum: f32, scale: f16, #[per_block] offset: f32) -> f32 {
            offset.mul_add(x_sum, scale.to_f32() * dot).mul_add(x_scale, acc)
        }
    }
}

fn programs(arguments: TokenStream, isa: Isa) -> Vec<(Target, Program)> {
    pipeline::legalize(&read::<BlockKernel>(&[arguments], affine()), isa.target().unwrap()).unwrap()
}

fn many_rows(program: &Program, target: Target) -> Assembly {
    let schedule = |plan, pool: &mut Pool| products::many_rows(program, plan, target, pool);
    fastest(&program.plans(), &mut Pool::default(), schedule).ok().unwrap()
}

/// The routine for many rows, by its leanest plan.
pub fn leanest(function: ItemFn, isa: Isa) -> Vec<Assembly> {
    let (kernel, target) =
        (read::<BlockKernel>(&[quote!(bits = 8)], function), isa.target().unwrap());
    let program = kernel.legalize(target).unwrap();
    let schedule = |plan, pool: &mut Pool| products::many_rows(&program, plan, target, pool);
    vec![fastest(&[program.plans().pop().unwrap()], &mut Pool::default(), schedule).ok().unwrap()]
}

#[test]
fn each_tier_has_a_variant_with_dot_products_and_one_without() {
    let expected = [
        (Isa::Avx512, ["vpdpbusd", "vpmaddubsw"]),
        (Isa::Avx2, ["{vex} vpdpbusd", "vpmaddubsw"]),
        (Isa::Neon, ["sdot", "smlal2"]),
    ];
    for (isa, instructions) in expected {
        for arguments in
            [quote!(bits = 4), quote!(bits = 6, zero = 32, group = 16), quote!(bits = 8)]
        {
            let programs = programs(arguments, isa);
            assert_eq!(programs.len(), 2);
            for ((target, program), instruction) in programs.iter().zip(instructions) {
                let assembly = many_rows(program, *target);
                assert!(
                    assembly.text.contains(instruction) && assembly.frame.is_none(),
                    "{}",
                    assembly.text
                );
            }
        }
    }
}

#[test]
fn a_tier_that_cannot_multiply_bytes_is_left_out_unless_it_is_named() {
    let kernel = read::<BlockKernel>(&[quote!(bits = 4)], affine());
    assert!(kernel.legalize(Isa::Avx.target().unwrap()).is_err());
    assert_eq!(
        expansion::<BlockKernel>(quote!(bits = 4, isa = ["avx"]), &affine()).unwrap_err(),
        "avx cannot multiply whole registers of bytes; leave this ISA out"
    );
}

#[test]
fn one_row_of_nibbles_is_as_reviewed() {
    let (target, program) = programs(quote!(bits = 4), Isa::Avx2).pop().unwrap();
    let schedule =
        |hoisting, pool: &mut Pool| products::few_rows::<1>(&program, hoisting, target, pool);
    let assembly = fastest(&Hoisting::CHOICES, &mut Pool::default(), schedule).ok().unwrap();
    insta::assert_snapshot!("nibbles_avx2", assembly.text);
}
