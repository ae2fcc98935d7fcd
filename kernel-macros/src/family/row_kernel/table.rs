//! A row kernel's table and its public members.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;

use super::{RowKernel, portable};
use crate::expand::Table;
use crate::family::rows::{Body, describe};
use crate::graph::lists::Collect;
use crate::graph::rust::{option, runtime_variant, type_path};
use crate::schedule::rows::dense::{ARGS, Prefetch};
use crate::schedule::rows::rule::Role;

pub fn table(kernel: &RowKernel, name: &Ident) -> Table {
    let RowKernel { body, program } = kernel;
    let names =
        (0..program.steps.len()).map(|at| format_ident!("__kernels_step{at}").into_token_stream());
    let names = names.collect_vec();
    let steps =
        program.steps.iter().zip(&names).map(|(step, name)| portable::step(kernel, step, name));
    let (signature, reference) = (body.confirm(name), portable::reference(kernel));

    let function = body.description(|parameter| format!("`{parameter}` of `{}`", name.unraw()));
    let temporaries =
        program.places[body.rule.operands.len() + 1..].iter().map(|&it| describe("", it));
    let extents = program.steps.iter().map(|step| runtime_variant("Extent", step.extent));
    let prefetches = program.prefetches.iter().map(|Prefetch { source, is_ahead, half, lag, .. }| {
        let (half, lag) = (option(*half), option(*lag));
        quote!(__kernels::__private::Prefetch { source: #source, is_ahead: #is_ahead, half: #half, lag: #lag })
    });
    let streamed = program.steps.iter().flat_map(|step| &step.streamed);
    let operations = program.operations();
    Table {
        items: quote!(#signature #reference #(#steps)*),
        layouts: vec![&ARGS],
        ty: quote!(__kernels::RowTable),
        constructor: quote!(__kernels::__private::row_table),
        fields: quote!(__kernels::__private::Program {
            function: #function,
            temporaries: &[#(#temporaries),*],
            steps: &[#(#extents),*],
            prefetches: &[#(#prefetches),*],
            streamed: &[#(#streamed),*],
            operations: #operations,
        }),
        variant_constructor: quote!(__kernels::__private::row_variant),
        portable: quote!(&[#([#names; 2]),*], ::core::option::Option::None),
        members: with(body),
        ptx: None,
    }
}

fn with(body: &Body) -> TokenStream {
    let each = body.given().map(|(name, operand)| {
        let ty = type_path(operand.ty);
        let (taken, constructor) = match (operand.role, operand.is_mutable) {
            (Role::Table | Role::Batch, true) => {
                (quote!(__kernels::MatMut<'a, #ty>), quote!(matrix_mut))
            }
            (Role::Table | Role::Batch, false) => {
                (quote!(__kernels::MatRef<'a, #ty>), quote!(matrix))
            }
            (Role::Entry, true) => (quote!(&'a mut [#ty]), quote!(per_row_mut)),
            (Role::Entry, false) => (quote!(&'a [#ty]), quote!(per_row)),
            (Role::PerCol, _) => (quote!(&'a [#ty]), quote!(per_col)),
            (Role::Scalar, _) => (ty, quote!(scalar)),
        };
        (quote!(#name: #taken), quote!(__kernels::__private::RowArgument::#constructor(#name)))
    });
    let ((declarations, arguments), count): ((Vec<_>, Vec<_>), _) =
        (each.unzip(), body.declared.len());
    quote! {
        /// The kernel with its arguments, ready to `run`.
        #[inline]
        pub fn with<'a>(#(#declarations),*) -> __kernels::BoundRowKernel<'a, #count> {
            let __arguments = [#(#arguments),*];
            // There is one argument for each of the table's parameters, of its role and type.
            unsafe { __kernels::__private::bind_rows(&__kernels_table, __arguments) }
        }
    }
}
