//! The tokens of an epilogue's table, its scalar form and its public members.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ItemFn;
use syn::ext::IdentExt;

use super::Variant;
use super::source::{Parameter, Role, Source};
use crate::expand;
use crate::graph::Op;
use crate::graph::rust::{Renderer, input, type_path};
use crate::ir::Pool;
use crate::ptx;
use crate::schedule::elementwise;

pub fn expand(
    function: &ItemFn,
    source: &Source,
    (variants, ptx): (&[Variant], ptx::Variant),
    pool: &Pool,
) -> TokenStream {
    let name = &function.sig.ident;
    let label = name.unraw().to_string();
    let types: Vec<_> = source.parameters.iter().map(|it| type_path(it.ty)).collect();
    let (sum, output) = (&types[0], type_path(source.graph[source.result].ty));
    let signature = quote!(const __kernels_function: fn(#(#types),*) -> #output = #name;);
    let layout = expand::assert_layout(&elementwise::ARGS);
    let constants = expand::constants(&source.named, pool);
    let (formula, with) = (scalar_formula(function, source), with(source));

    let functions = variants.iter().map(|variant| variant.routines.functions());
    let listings = variants.iter().map(|variant| variant.routines.listing());
    let descriptions = variants.iter().map(|Variant { routines, entries: [columns, rows] }| {
        let (cfg, needs) = (expand::cfg_arch(routines.target.arch()), routines.requirements());
        quote!(#cfg __kernels::__private::epilogue_variant(#needs, [#columns, #rows]))
    });
    let ptx::Variant { items: ptx_items, description: ptx_variant, listing: ptx_listing, launcher } =
        ptx;
    let (count, companion) = (types.len(), expand::generated(quote!(#name)));
    quote! {
        #signature
        #layout
        #constants
        #formula
        #(#functions)*
        #ptx_items

        // Each variant was compiled from the formula, for the types that the signature asserts.
        static __kernels_table: __kernels::EpilogueTable<#sum, #output> = unsafe {
            __kernels::__private::epilogue_table::<__kernels_formula, #count>(#label, &[
                #(#descriptions,)*
                #ptx_variant
                __kernels::__private::portable_epilogue::<__kernels_formula, #count>(),
            ])
        };

        impl #companion {
            /// The epilogue's variants, best first.
            pub const TABLE: &'static __kernels::EpilogueTable<#sum, #output> = &__kernels_table;
            /// The assembly of each variant, for every architecture.
            pub const ASSEMBLY: &'static [__kernels::Listing] = &[#(#listings,)* #ptx_listing];
            #with
            #launcher
        }
    }
}

fn label(at: usize, parameter: &Parameter) -> String {
    parameter.name.as_ref().map_or(format!("parameter {}", at + 1), |name| name.unraw().to_string())
}

/// The formula as scalar Rust, with what the runtime must know to call and to verify it.
fn scalar_formula(function: &ItemFn, source: &Source) -> TokenStream {
    let Source { parameters, graph, result, .. } = source;
    let (sum, output) = (type_path(parameters[0].ty), type_path(graph[*result].ty));
    let descriptions = parameters.iter().enumerate().map(|(at, parameter)| {
        let (ty, role) = (type_path(parameter.ty), format_ident!("{}", format!("{:?}", parameter.role)));
        let label = format!("`{}` of `{}`", label(at, parameter), function.sig.ident.unraw());
        quote!(__kernels::__private::EpilogueParameter::new::<#ty>(#label, __kernels::__private::Role::#role))
    });
    let names: Vec<_> = (0..parameters.len()).map(input).collect();
    let reads = parameters.iter().enumerate().map(|(at, parameter)| {
        let (name, ty) = (&names[at], type_path(parameter.ty));
        quote!(let #name: #ty = unsafe { __elements.read(#at) };)
    });
    let named = &expand::constant_names(&source.named);
    let body = Renderer { graph, named, fast_math: false }.block(*result);
    let (may_panic, count) = (source.may_panic, parameters.len());
    let zero_sign_is_free = graph
        .contains(&[*result], |node| node.ty.is_float() && matches!(node.op, Op::Min | Op::Max));
    quote! {
        struct __kernels_formula;

        impl __kernels::__private::Formula<#count> for __kernels_formula {
            type Input = #sum;
            type Output = #output;
            const PARAMETERS: &'static [__kernels::__private::EpilogueParameter; #count] =
                &[#(#descriptions),*];
            const ZERO_SIGN_IS_FREE: ::core::primitive::bool = #zero_sign_is_free;

            #[inline(always)]
            unsafe fn compute<const __AS_WRITTEN: ::core::primitive::bool>(
                __elements: __kernels::__private::Elements<#count>,
            ) -> #output {
                #(#reads)*
                if __AS_WRITTEN && !#may_panic { __kernels_function(#(#names),*) } else #body
            }
        }
    }
}

/// `with`, which takes what the product does not supply.
fn with(source: &Source) -> TokenStream {
    let (mut declared, mut arguments) = (Vec::new(), Vec::new());
    let names = expand::parameter_names(source.parameters.iter().map(|it| &it.name));
    for (parameter, name) in source.parameters.iter().zip(names) {
        let ty = type_path(parameter.ty);
        let (taken, constructor) = match parameter.role {
            Role::Sum | Role::Output => {
                arguments.push(quote!(__kernels::__private::EpilogueArgument::FROM_STRIP));
                continue;
            }
            Role::Scalar => (ty, quote!(scalar)),
            Role::PerRow => (quote!(&'a [#ty]), quote!(per_row)),
            Role::PerCol => (quote!(&'a [#ty]), quote!(per_col)),
            Role::PerElement => (quote!(__kernels::MatRef<'a, #ty>), quote!(per_element)),
        };
        declared.push(quote!(#name: #taken));
        arguments.push(quote!(__kernels::__private::EpilogueArgument::#constructor(#name)));
    }
    let sum = type_path(source.parameters[0].ty);
    let output = type_path(source.graph[source.result].ty);
    let (count, reads_output) = (arguments.len(), source.inputs(&[Role::Output]) != 0);
    quote! {
        /// The epilogue with its arguments, for `Gemm::epilogue`.
        #[inline]
        pub fn with<'a>(
            #(#declared),*
        ) -> __kernels::BoundEpilogue<'a, #sum, #output, #count, #reads_output> {
            // There is one argument for each of the table's parameters, of its role and type.
            unsafe { __kernels::__private::bind_epilogue(&__kernels_table, [#(#arguments),*]) }
        }
    }
}
