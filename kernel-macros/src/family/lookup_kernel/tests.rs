//! From a function to its routines. The tests of `kernels` run them.

use quote::quote;
use syn::{ItemFn, parse_quote};

use super::LookupKernel;
use crate::compile::compile;
use crate::family::Family;
use crate::family::testing::{expansion, read};
use crate::ir::Pool;
use crate::schedule::lookup::bags::schedule;
use crate::target::Isa;

fn fused() -> ItemFn {
    parse_quote! {
        fn fused(acc: f32, code: u8, weight: f32, scale: f16, bias: f16) -> f32 {
            (weight * scale.to_f32()).mul_add(f32::from(code), acc + weight * bias.to_f32())
        }
    }
}

#[test]
fn nibbles_without_weights_are_as_reviewed() {
    let (kernel, pool) = (read::<LookupKernel>(&[quote!(bits = 4)], fused()), &mut Pool::default());
    let target = Isa::Avx2.target().unwrap();
    let [step, _] = kernel.legalize(target).unwrap().pop().unwrap();
    insta::assert_snapshot!(
        compile(&schedule(&kernel.form, &step, (2, true), target, pool), pool).ok().unwrap().text
    );
}

#[test]
fn a_signature_that_is_no_row_is_refused() {
    for (arguments, parameters, message) in [
        (quote!(bits = 2), quote!(acc: f32, x: u8, w: f32), "write `bits = 4`"),
        (quote!(bits = 4), quote!(acc: f32, x: i8, w: f32), "an element of 4 bits comes as a `u8`"),
        (quote!(), quote!(acc: f32, x: u8), "a lookup kernel first takes"),
        (quote!(), quote!(acc: f32, x: u8, w: f16), "the accumulator and the weight are"),
        (quote!(), quote!(acc: f32, x: f64, w: f32), "an element or a field has at most 32 bits"),
        (quote!(), quote!(acc: f32, x: f16, w: f32, scale: f32), "only a row of `u8` or `i8`"),
        (
            quote!(),
            quote!(acc: f32, x: u8, w: f32, a: u8, b: u8, c: u8, d: u8, e: u8),
            "a row has at most 4",
        ),
    ] {
        let error =
            expansion::<LookupKernel>(arguments, &parse_quote!(fn f(#parameters) -> f32 { acc }))
                .unwrap_err();
        assert!(error.starts_with(message), "{error}");
    }
}
