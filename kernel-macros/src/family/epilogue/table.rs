//! An epilogue's table, its scalar form and its public members.

use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::ext::IdentExt;
use syn::{Error, ItemFn, Result};

use super::Epilogue;
use crate::expand::{self, Table};
use crate::graph::lists::Collect;
use crate::graph::rust::{Renderer, element_type, input, runtime_variant, type_path};
use crate::ptx;
use crate::schedule::elementwise::{self, Origin};

pub fn table(epilogue: &Epilogue, function: &ItemFn, wants_ptx: bool) -> Result<Table> {
    let (name, Epilogue { parameters, graph, result, .. }) = (&function.sig.ident, epilogue);
    let types = parameters.iter().map(|it| type_path(it.ty)).collect_vec();
    let (sum, output, count) = (&types[0], type_path(graph[*result].ty), types.len());
    let labels = (0..count).map(|at| label(epilogue, name, at)).collect_vec();
    let formula = scalar_formula(epilogue, &labels);
    let module = wants_ptx.then(|| epilogue.relaxed(true));
    let module =
        module.map(|(graph, result)| ptx::epilogue::module(parameters, &graph, result)).transpose();
    let module = module.map_err(|why| Error::new(function.sig.paren_token.span.join(), why))?;
    Ok(Table {
        items: quote!(const __kernels_function: fn(#(#types),*) -> #output = #name; #formula),
        layouts: vec![&elementwise::ARGS],
        ty: quote!(__kernels::EpilogueTable<#sum, #output>),
        constructor: quote!(__kernels::__private::epilogue_table::<__kernels_formula, #count>),
        fields: quote!(),
        variant_constructor: quote!(__kernels::__private::epilogue_variant),
        portable: quote!(__kernels::__private::portable_epilogue::<__kernels_formula, #count>()),
        members: with(epilogue, [sum, &output]),
        ptx: module.map(|module| (module, on_device(epilogue, &labels, [sum, &output]))),
    })
}

/// What errors call a parameter.
fn label(epilogue: &Epilogue, function: &Ident, at: usize) -> String {
    let name = epilogue.parameter_names[at].as_ref().map(|name| name.unraw().to_string());
    format!("`{}` of `{}`", name.unwrap_or(format!("parameter {}", at + 1)), function.unraw())
}

/// The formula as scalar Rust, with what the runtime must know to call and to verify it.
fn scalar_formula(epilogue: &Epilogue, labels: &[String]) -> TokenStream {
    let Epilogue { parameters, graph, result, fast_math, .. } = epilogue;
    let (sum, output) = (type_path(parameters[0].ty), type_path(graph[*result].ty));
    let descriptions = parameters.iter().zip(labels).map(|(parameter, label)| {
        let (ty, origin) =
            (element_type(parameter.ty), runtime_variant("Origin", parameter.origin));
        quote!(__kernels::__private::EpilogueParameter { name: #label, origin: #origin, ty: #ty })
    });
    let names = (0..parameters.len()).map(input).collect_vec();
    let reads = parameters.iter().enumerate().map(|(at, parameter)| {
        let (name, ty) = (&names[at], type_path(parameter.ty));
        quote!(let #name: #ty = unsafe { __elements.read(#at) };)
    });
    let named = &expand::constant_names(&epilogue.names.constants);
    let body = Renderer { graph, named, fast_math: *fast_math }.block(*result);
    let (may_panic, count) = (epilogue.may_panic, parameters.len());
    let zero_sign_is_free = graph.zero_sign_is_free(&[*result]);
    quote! {
        struct __kernels_formula;

        impl __kernels::__private::Formula<#count> for __kernels_formula {
            type Input = #sum;
            type Output = #output;
            const PARAMETERS: &'static [__kernels::__private::EpilogueParameter; #count] =
                &[#(#descriptions),*];
            const ZERO_SIGN_IS_FREE: ::core::primitive::bool = #zero_sign_is_free;
            const FAST_MATH: ::core::primitive::bool = #fast_math;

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

/// A member that binds the arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Binder {
    With,
    WithBatch,
    OnDevice,
}

/// For each parameter that the product does not supply: its declaration, and the call of the runtime's
/// constructor for its origin.
fn arguments(epilogue: &Epilogue, binder: Binder) -> Vec<Option<[TokenStream; 2]>> {
    let names = expand::parameter_names(&epilogue.parameter_names);
    let each = epilogue.parameters.iter().zip(names).map(|(parameter, name)| {
        let ty = type_path(parameter.ty);
        let (list, matrix) = match binder {
            Binder::OnDevice => {
                (quote!(&'a __kernels::gpu::ptx::Buffer<#ty>), quote!(__kernels::gpu::MatRef))
            }
            _ => (quote!(&'a [#ty]), quote!(__kernels::MatRef)),
        };
        let (taken, constructor) = match parameter.origin {
            Origin::Scalar => (ty, quote!(scalar)),
            Origin::PerRow => (list, quote!(per_row)),
            Origin::PerCol => (list, quote!(per_col)),
            Origin::PerElement if binder == Binder::WithBatch => {
                (quote!(__kernels::BatchRef<'a, #ty>), quote!(batch))
            }
            Origin::PerElement => (quote!(#matrix<'a, #ty>), quote!(per_element)),
            _ => return None,
        };
        Some([quote!(#name: #taken), quote!(#constructor(#name))])
    });
    each.collect_vec()
}

/// `with`, and `with_batch` if it would differ.
fn with(epilogue: &Epilogue, [sum, output]: [&TokenStream; 2]) -> TokenStream {
    let member = |binder| {
        let arguments = arguments(epilogue, binder);
        let declared = arguments.iter().flatten().map(|[declaration, _]| declaration);
        let values =
            arguments.iter().cloned().map(|it| it.map_or(quote!(FROM_STRIP), |[_, call]| call));
        let (count, reads_output) = (arguments.len(), epilogue.inputs(&[Origin::Output]) != 0);
        quote! {
            <'a>(#(#declared),*) -> __kernels::BoundEpilogue<'a, #sum, #output, #count, #reads_output> {
                let __arguments = [#(__kernels::__private::EpilogueArgument::#values),*];
                // There is one argument for each of the table's parameters, of its origin and type.
                unsafe { __kernels::__private::bind_epilogue(&__kernels_table, __arguments) }
            }
        }
    };
    let with = member(Binder::With);
    let with_batch = (epilogue.inputs(&[Origin::PerElement]) != 0)
        .then(|| member(Binder::WithBatch))
        .into_iter();
    quote! {
        /// The epilogue with its arguments, for `Gemm::epilogue`.
        #[inline]
        pub fn with #with

        #(
            /// As `with`, with a matrix of each `#[per_element]` argument for each matrix of C.
            #[inline]
            pub fn with_batch #with_batch
        )*
    }
}

fn on_device(
    epilogue: &Epilogue,
    labels: &[String],
    [sum, output]: [&TokenStream; 2],
) -> TokenStream {
    let each = arguments(epilogue, Binder::OnDevice).into_iter().zip(labels).filter_map(
        |(argument, label)| {
            let [declaration, call] = argument?;
            Some((declaration, quote!((#label, __kernels::__private::DeviceOperand::#call))))
        },
    );
    let (declared, operands): (Vec<_>, Vec<_>) = each.unzip();
    quote! {
        /// As `with`, on device buffers, for `gpu::Gemm::epilogue`.
        pub fn on_device<'a>(#(#declared),*) -> __kernels::gpu::Epilogue<'a, #sum, #output> {
            // There is one operand for each parameter that takes one, of its origin and type.
            unsafe { __kernels::__private::bind_device_epilogue(__kernels_ptx, [#(#operands),*]) }
        }
    }
}
