//! What the backend refuses, and a sample of what it writes. The tests of `kernels` run it.

use proc_macro2::TokenStream;
use quote::quote;

use crate::family::testing::expansion;
use crate::{Epilogue, Microkernel};

fn expand_sum(arguments: TokenStream, ty: TokenStream) -> Result<String, String> {
    let function = syn::parse_quote!(fn sum(acc: #ty, a: #ty, b: #ty) -> #ty { acc + a * b });
    expansion::<Microkernel>(quote!(isa = ["ptx"], #arguments), &function)
}

fn module(function: syn::ItemFn) -> Result<String, String> {
    let expansion = expansion::<Epilogue>(quote!(isa = ["ptx"]), &function)?;
    let text = expansion.split_once("b\"").unwrap().1.split('"').next().unwrap();
    Ok(text.replace("\\n", "\n").replace("\\t", "\t"))
}

#[test]
fn a_tile_that_does_not_fit_is_refused_with_one_that_does() {
    let cases = [
        (
            quote!(mr = 16, nr = 16),
            quote!(f32),
            "a 16×16 tile needs 354 registers",
            "mr = 8, nr = 8",
        ),
        (
            quote!(mr = 8, nr = 8, unroll = 12),
            quote!(f64),
            "49920 bytes of shared",
            "mr = 8, nr = 4",
        ),
    ];
    for (arguments, ty, problem, advice) in cases {
        let expansion = expand_sum(arguments, ty.clone()).unwrap_err();
        assert!(expansion.contains(problem) && expansion.contains(advice), "{expansion}");
        assert!(expand_sum(advice.parse().unwrap(), ty).is_ok());
    }
}

#[test]
fn an_epilogue_with_too_many_operands_is_refused() {
    let with = |matrices: usize| {
        let parameters = std::iter::repeat_n(quote!(#[per_element] _: f32), matrices);
        module(syn::parse_quote!(fn many(x: f32, #(#parameters),*) -> f32 { x }))
    };
    assert!(with(8).is_ok());
    assert!(with(9).unwrap_err().contains("take 27 words"));
}

#[test]
fn an_epilogue_is_two_functions() {
    let text = module(syn::parse_quote! {
        fn requantize(x: i32, scale: f32, #[per_col] bias: f32) -> i8 {
            (x as f32 * scale + bias).max(FLOOR) as i8
        }
    });
    let text = text.unwrap();
    let lines =
        text.lines().filter(|line| !line.contains("operand") || line.ends_with("operand0;"));
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));
}
