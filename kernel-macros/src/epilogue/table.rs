//! The tokens of an epilogue's table, its scalar form and its public members.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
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
    let (name, krate) = (&function.sig.ident, &expand::crate_path());
    let label = name.unraw().to_string();
    let types: Vec<_> = source.parameters.iter().map(|it| type_path(it.ty, krate)).collect();
    let (sum, output) = (&types[0], type_path(source.graph[source.result].ty, krate));
    let signature =
        quote_spanned!(name.span()=> const __kernels_function: fn(#(#types),*) -> #output = #name;);
    let layout = expand::assert_layout(&elementwise::ARGS, krate);
    let constants = expand::constants(&source.named, pool, krate);
    let (formula, with) = (scalar_formula(function, source, krate), with(source, krate));

    let functions = variants.iter().map(|variant| variant.routines.functions());
    let listings = variants.iter().map(|variant| variant.routines.listing(krate));
    let descriptions = variants.iter().map(|Variant { routines, entries: [columns, rows] }| {
        let (cfg, needs) = (expand::cfg_arch(routines.target.arch()), routines.requirements(krate));
        quote!(#cfg #krate::__private::epilogue_variant(#needs, [#columns, #rows]))
    });
    let ptx::Variant { items: ptx_items, description: ptx_variant, listing: ptx_listing, launcher } =
        ptx;
    let count = types.len();
    quote! {
        #signature
        #layout
        #constants
        #formula
        #(#functions)*
        #ptx_items

        // Each variant was compiled from the formula, for the types that the signature asserts.
        static __kernels_table: #krate::EpilogueTable<#sum, #output> = unsafe {
            #krate::__private::epilogue_table::<__kernels_formula, #count>(#label, &[
                #(#descriptions,)*
                #ptx_variant
                #krate::__private::portable_epilogue::<__kernels_formula, #count>(),
            ])
        };

        impl #name {
            /// The epilogue's variants, best first.
            pub const TABLE: &'static #krate::EpilogueTable<#sum, #output> = &__kernels_table;
            /// The assembly of each variant, for every architecture.
            pub const ASSEMBLY: &'static [#krate::Listing] = &[#(#listings,)* #ptx_listing];
            #with
            #launcher
        }
    }
}

fn label(at: usize, parameter: &Parameter) -> String {
    parameter.name.as_ref().map_or(format!("parameter {}", at + 1), |name| name.unraw().to_string())
}

/// The formula as scalar Rust, with what the runtime must know to call and to verify it.
fn scalar_formula(function: &ItemFn, source: &Source, krate: &TokenStream) -> TokenStream {
    let Source { parameters, graph, result, .. } = source;
    let (sum, output) = (type_path(parameters[0].ty, krate), type_path(graph[*result].ty, krate));
    let descriptions = parameters.iter().enumerate().map(|(at, parameter)| {
        let (ty, role) = (type_path(parameter.ty, krate), format_ident!("{}", format!("{:?}", parameter.role)));
        let label = format!("`{}` of `{}`", label(at, parameter), function.sig.ident.unraw());
        quote!(#krate::__private::EpilogueParameter::new::<#ty>(#label, #krate::__private::Role::#role))
    });
    let names: Vec<_> = (0..parameters.len()).map(input).collect();
    let reads = parameters.iter().enumerate().map(|(at, parameter)| {
        let (name, ty) = (&names[at], type_path(parameter.ty, krate));
        quote!(let #name: #ty = unsafe { __elements.read(#at) };)
    });
    let named = &expand::constant_names(&source.named);
    let body = Renderer { graph, krate, named, fast_math: false }.block(*result);
    let (may_panic, count) = (source.may_panic, parameters.len());
    let zero_sign_is_free = graph
        .contains(&[*result], |node| node.ty.is_float() && matches!(node.op, Op::Min | Op::Max));
    quote! {
        struct __kernels_formula;

        impl #krate::__private::Formula<#count> for __kernels_formula {
            type Input = #sum;
            type Output = #output;
            const PARAMETERS: &'static [#krate::__private::EpilogueParameter; #count] =
                &[#(#descriptions),*];
            const ZERO_SIGN_IS_FREE: ::core::primitive::bool = #zero_sign_is_free;

            #[inline(always)]
            unsafe fn compute<const __AS_WRITTEN: ::core::primitive::bool>(
                __elements: #krate::__private::Elements<#count>,
            ) -> #output {
                #(#reads)*
                if __AS_WRITTEN && !#may_panic { __kernels_function(#(#names),*) } else #body
            }
        }
    }
}

/// `with`, which takes what the product does not supply.
fn with(source: &Source, krate: &TokenStream) -> TokenStream {
    let (mut declared, mut arguments) = (Vec::new(), Vec::new());
    for (at, parameter) in source.parameters.iter().enumerate() {
        let ty = type_path(parameter.ty, krate);
        let name = parameter.name.clone().unwrap_or_else(|| input(at));
        let (taken, constructor) = match parameter.role {
            Role::Sum | Role::Output => {
                arguments.push(quote!(#krate::__private::EpilogueArgument::FROM_STRIP));
                continue;
            }
            Role::Scalar => (ty, quote!(scalar)),
            Role::PerRow => (quote!(&'a [#ty]), quote!(per_row)),
            Role::PerCol => (quote!(&'a [#ty]), quote!(per_col)),
            Role::PerElement => (quote!(#krate::MatRef<'a, #ty>), quote!(per_element)),
        };
        declared.push(quote!(#name: #taken));
        arguments.push(quote!(#krate::__private::EpilogueArgument::#constructor(#name)));
    }
    let sum = type_path(source.parameters[0].ty, krate);
    let output = type_path(source.graph[source.result].ty, krate);
    let (count, reads_output) = (arguments.len(), source.inputs(&[Role::Output]) != 0);
    quote! {
        /// The epilogue with its arguments, for `Gemm::epilogue`.
        #[inline]
        pub fn with<'a>(
            #(#declared),*
        ) -> #krate::BoundEpilogue<'a, #sum, #output, #count, #reads_output> {
            // There is one argument for each of the table's parameters, of its role and type.
            unsafe { #krate::__private::bind_epilogue(&__kernels_table, [#(#arguments),*]) }
        }
    }
}
