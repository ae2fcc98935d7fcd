//! The tokens of a kernel's dispatch table, its portable variant and its public members.

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Error, ItemFn, Result};

use super::Variant;
use super::options::{Options, Tuning};
use super::source::Source;
use crate::expand;
use crate::graph::Op;
use crate::graph::rust::{Renderer, input, type_path};
use crate::ir::Pool;
use crate::ptx;
use crate::schedule::fixed::Size;
use crate::schedule::step::{ACC, SCALAR, VECTOR};
use crate::schedule::{dot, pack, tile};
use crate::target::Isa;

/// The portable tile is two 128-bit vectors by four columns: it fits any SIMD register file.
const PORTABLE_BYTES: usize = 32;
const PORTABLE_NR: usize = 4;

pub fn expand(
    function: &ItemFn,
    source: &Source,
    options: &Options,
    (variants, pool): (&[Variant], &Pool),
) -> Result<TokenStream> {
    let (name, fold) = (&function.sig.ident, &source.fold);
    let label = name.unraw().to_string();
    let [acc, a, b] = fold.types.map(type_path);
    let signature = quote!(const _: fn(#acc, #a, #b) -> #acc = #name;);
    let layouts = [&tile::ARGS, &tile::STREAMING, &tile::HINT, &dot::ARGS, &pack::ARGS]
        .map(expand::assert_layout);
    let constants = expand::constants(&source.named, pool);
    let step = scalar_step(function, source);

    let functions = variants.iter().map(|variant| variant.routines.functions());
    let cfgs: Vec<_> =
        variants.iter().map(|variant| expand::cfg_arch(variant.routines.target.arch())).collect();
    let descriptions = variants.iter().map(|variant| variant.description());
    let listings = variants.iter().map(|variant| variant.routines.listing());

    let tuning =
        options.naming(Isa::Portable).map(|(_, tuning)| tuning.clone()).unwrap_or_default();
    let mr = tuning.mr.map_or(PORTABLE_BYTES / fold.types[ACC].bytes(), |mr| mr.value);
    let nr = tuning.nr.map_or(PORTABLE_NR, |nr| nr.value);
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
    let portable = quote!(__kernels::__private::Portable::<__kernels_step, #mr, #nr>::VARIANT);
    let ptx::Variant { items: ptx_items, description: ptx_variant, listing: ptx_listing, .. } =
        ptx_variant(source, options, &portable)?;

    let companion = expand::generated(quote!(#name));

    Ok(quote! {
        #signature
        #(#layouts)*
        #constants
        #step
        #(#functions)*
        #ptx_items

        // Each variant was compiled from the step, for the types that the signature asserts.
        static __kernels_table: __kernels::Table<#a, #b, #acc> = unsafe {
            __kernels::__private::table::<__kernels_step>(#label, ::core::option::Option::#size, &[
                #(#cfgs #descriptions,)*
                #ptx_variant
                #portable,
            ])
        };

        impl #companion {
            /// The kernel's variants, best first, for `Gemm::kernel`.
            pub const TABLE: &'static __kernels::Table<#a, #b, #acc> = &__kernels_table;
            /// The assembly of each variant, for every architecture.
            pub const ASSEMBLY: &'static [__kernels::Listing] = &[#(#listings,)* #ptx_listing];
            #fixed
        }
    })
}

fn ptx_variant(source: &Source, options: &Options, portable: &TokenStream) -> Result<ptx::Variant> {
    if !options.wants_ptx {
        return Ok(ptx::Variant::default());
    }
    // A tile for every CPU is not one for a GPU.
    let Tuning { mr, nr, unroll, .. } =
        options.naming(Isa::Ptx).map(|it| it.1.clone()).unwrap_or_default();
    let sizes = [mr.as_ref().map(|mr| mr.value), nr.as_ref().map(|nr| nr.value), unroll];
    ptx::Variant::of_fold((&source.fold, &source.named), sizes, portable)
        .map_err(|why| Error::new_spanned(nr.or(mr).map(|side| side.tokens), why))
}

/// The fold as scalar Rust, with what the runtime must know to drive and to verify it.
fn scalar_step(function: &ItemFn, source: &Source) -> TokenStream {
    let (name, fold) = (&function.sig.ident, &source.fold);
    let [acc, a, b] = fold.types.map(type_path);
    let [acc_name, a_name, b_name] = [ACC, VECTOR, SCALAR].map(input);
    let named = &expand::constant_names(&source.named);
    let (graph, fast_math, is_reorderable) = (&fold.graph, fold.fast_math, fold.is_reorderable);
    let renderer = Renderer { graph, named, fast_math };
    let (next, identity) = (renderer.block(fold.next), renderer.block(fold.identity));
    let exact_next = Renderer { fast_math: false, ..renderer }.block(fold.next);
    let reference = if source.may_panic {
        quote!(<Self as __kernels::__private::Fold>::step)
    } else {
        quote!(#name)
    };
    let is_symmetric = source.exchanged.is_none();
    let sums_integer_products = fold.types.iter().all(|ty| ty.is_integer()) && fold.sums_products();
    let zero_sign_is_free = graph
        .contains(&[fold.next], |node| node.ty.is_float() && matches!(node.op, Op::Min | Op::Max));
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
