//! A kernel's table, its portable variant and its public members.

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::Result;

use super::Microkernel;
use crate::expand::{self, Table};
use crate::graph::rust::{Renderer, input, type_path};
use crate::ptx;
use crate::schedule::fixed::Size;
use crate::schedule::step::{ACC, SCALAR, VECTOR};
use crate::schedule::{dot, pack, tile};
use crate::target::Isa;

/// The portable tile is two 128-bit vectors by four columns: it fits any SIMD register file.
const PORTABLE_BYTES: usize = 32;
const PORTABLE_NR: usize = 4;

pub fn table(kernel: &Microkernel, name: &Ident, wants_ptx: bool) -> Result<Table> {
    let (fold, options) = (&kernel.folds[0], &kernel.options);
    let [acc, a, b] = fold.types.map(type_path);
    let step = scalar_step(kernel, name);

    let [mr, nr] = options.tuning(Isa::Portable).sides();
    let (mr, nr) =
        (mr.unwrap_or(PORTABLE_BYTES / fold.types[ACC].bytes()), nr.unwrap_or(PORTABLE_NR));
    let fixed = options.fixed.map(|Size { m, n, k }| {
        quote! {
            /// Sets C, the last argument, to the fold of A and B, in fully unrolled code.
            #[inline]
            pub fn fixed(
                __a: &[[#a; #k]; #m],
                __b: &[[#b; #n]; #k],
                __c: &mut [[#acc; #n]; #m],
            ) {
                // The table's fixed routines were compiled for these sizes.
                unsafe { __kernels::__private::fixed::<__kernels_step, #m, #n, #k>(&__kernels_table, __a, __b, __c) }
            }
        }
    });
    let size = options.fixed.map_or(quote!(None), |Size { m, n, k }| quote!(Some([#m, #n, #k])));

    let gpu = options.tuning(Isa::Ptx);
    let module = wants_ptx.then(|| ptx::gemm::module(fold, gpu.sides(), gpu.unroll));
    Ok(Table {
        items: quote!(const _: fn(#acc, #a, #b) -> #acc = #name; #step),
        layouts: vec![&tile::ARGS, &tile::STREAMING, &tile::HINT, &dot::ARGS, &pack::ARGS],
        ty: quote!(__kernels::Table<#a, #b, #acc>),
        constructor: quote!(__kernels::__private::table::<__kernels_step>),
        fields: quote!(::core::option::Option::#size),
        variant_constructor: quote!(__kernels::__private::variant),
        portable: quote! {
            __kernels::__private::Portable::<__kernels_step, #mr, #nr>::KERNELS,
            ::core::option::Option::None
        },
        members: quote!(#fixed),
        ptx: module.transpose().map_err(|why| gpu.refusal(why))?.map(|module| (module, quote!())),
    })
}

/// The fold as scalar Rust, with what the runtime must know to drive and to verify it.
fn scalar_step(kernel: &Microkernel, name: &Ident) -> TokenStream {
    let fold = &kernel.folds[0];
    let [acc, a, b] = fold.types.map(type_path);
    let [acc_name, a_name, b_name] = [ACC, VECTOR, SCALAR].map(input);
    let named = &expand::constant_names(&kernel.names.constants);
    let (graph, fast_math, is_reorderable) = (&fold.graph, fold.fast_math, fold.is_reorderable);
    let renderer = Renderer { graph, named, fast_math };
    let (next, identity) = (renderer.block(fold.next), renderer.block(fold.identity));
    let exact_next = Renderer { fast_math: false, ..renderer }.block(fold.next);
    let reference = if kernel.may_panic {
        quote!(<Self as __kernels::__private::Fold>::step)
    } else {
        quote!(#name)
    };
    let is_symmetric = kernel.folds.len() == 1;
    let sums_integer_products = fold.types.iter().all(|ty| ty.is_integer()) && fold.sums_products();
    let zero_sign_is_free = graph.zero_sign_is_free(&[fold.next]);
    quote! {
        struct __kernels_step;

        impl __kernels::__private::Fold for __kernels_step {
            type A = #a;
            type B = #b;
            type Acc = #acc;
            const IDENTITY: #acc = #identity;
            const REFERENCE: fn(#acc, #a, #b) -> #acc = #reference;
            const FAST_MATH: ::core::primitive::bool = #fast_math;
            const IS_REORDERABLE: ::core::primitive::bool = #is_reorderable;
            const SUMS_INTEGER_PRODUCTS: ::core::primitive::bool = #sums_integer_products;
            const ZERO_SIGN_IS_FREE: ::core::primitive::bool = #zero_sign_is_free;
            const IS_SYMMETRIC: ::core::primitive::bool = #is_symmetric;

            #[inline(always)]
            fn step(#acc_name: #acc, #a_name: #a, #b_name: #b) -> #acc #next

            #[inline(always)]
            fn exact_step(#acc_name: #acc, #a_name: #a, #b_name: #b) -> #acc #exact_next
        }
    }
}
