//! A kernel's table, its portable variant and its public members.

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::Result;

use super::Microkernel;
use crate::expand::{self, Table};
use crate::graph::lists::{Collect, MapEach};
use crate::graph::rust::{Renderer, element_type, input, type_path};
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
    let [acc, a, b] = fold.types.map_each(type_path);
    let step = scalar_step(kernel);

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

    let parameter_types = kernel.parameters.iter().map(|it| it.ty).collect_vec();
    let gpu = options.tuning(Isa::Ptx);
    let module =
        wants_ptx.then(|| ptx::gemm::module(fold, &parameter_types, gpu.sides(), gpu.unroll));
    let (ty, constructor, fields, members) = match &parameter_types[..] {
        [] => (quote!(Table), quote!(table), quote!(::core::option::Option::#size), quote!(#fixed)),
        types => {
            let types = types.iter().copied().map(element_type);
            (quote!(UnboundTable), quote!(unbound_table), quote!(&[#(#types),*]), with(kernel))
        }
    };
    let parameter_types = parameter_types.into_iter().map(type_path);
    Ok(Table {
        items: quote!(const __kernels_function: fn(#acc, #a, #b #(, #parameter_types)*) -> #acc = #name; #step),
        layouts: vec![&tile::ARGS, &tile::STREAMING, &tile::HINT, &dot::ARGS, &pack::ARGS],
        ty: quote!(__kernels::#ty<#a, #b, #acc>),
        constructor: quote!(__kernels::__private::#constructor::<__kernels_step>),
        fields,
        variant_constructor: quote!(__kernels::__private::variant),
        portable: quote! {
            __kernels::__private::Portable::<__kernels_step, #mr, #nr>::KERNELS,
            ::core::option::Option::None
        },
        members,
        ptx: module.transpose().map_err(|why| gpu.refusal(why))?.map(|module| (module, quote!())),
    })
}

fn with(kernel: &Microkernel) -> TokenStream {
    let [acc, a, b] = kernel.folds[0].types.map_each(type_path);
    let names = expand::parameter_names(kernel.parameters.iter().map(|it| &it.name));
    let types = kernel.parameters.iter().map(|it| type_path(it.ty));
    quote! {
        /// The kernel with its parameters, for `Gemm::kernel`.
        #[inline]
        #[must_use]
        pub const fn with(#(#names: #types),*) -> __kernels::Table<#a, #b, #acc> {
            __kernels::__private::bind_table(&__kernels_table, &[#(__kernels::__private::repeated(#names)),*])
        }
    }
}

/// The fold as scalar Rust, with what the runtime must know to drive and to verify it.
fn scalar_step(kernel: &Microkernel) -> TokenStream {
    let fold = &kernel.folds[0];
    let [acc, a, b] = fold.types.map_each(type_path);
    let [acc_name, a_name, b_name] = [ACC, VECTOR, SCALAR].map_each(input);
    let named = &expand::constant_names(&kernel.names.constants);
    let (graph, fast_math, is_reorderable) = (&fold.graph, fold.fast_math, fold.is_reorderable);
    let renderer = Renderer { graph, named, fast_math };
    let (next, identity) = (renderer.block(fold.next), renderer.block(fold.identity));
    let exact_next = Renderer { fast_math: false, ..renderer }.block(fold.next);
    let reference = if kernel.may_panic {
        quote!(<Self as __kernels::__private::Fold>::step(#acc_name, #a_name, #b_name, __parameters))
    } else {
        let parameters = 0..kernel.parameters.len();
        quote!(__kernels_function(#acc_name, #a_name, #b_name #(, __parameters.get(#parameters))*))
    };
    let signature = quote! {
        (#acc_name: #acc, #a_name: #a, #b_name: #b, __parameters: &__kernels::__private::Parameters) -> #acc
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
            const FAST_MATH: ::core::primitive::bool = #fast_math;
            const IS_REORDERABLE: ::core::primitive::bool = #is_reorderable;
            const SUMS_INTEGER_PRODUCTS: ::core::primitive::bool = #sums_integer_products;
            const ZERO_SIGN_IS_FREE: ::core::primitive::bool = #zero_sign_is_free;
            const IS_SYMMETRIC: ::core::primitive::bool = #is_symmetric;

            #[inline(always)]
            fn step #signature #next

            #[inline(always)]
            fn exact_step #signature #exact_next

            #[inline]
            fn reference #signature { #reference }
        }
    }
}
