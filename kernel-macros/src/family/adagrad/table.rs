//! A rule's table and its public members.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;

use super::{Adagrad, portable};
use crate::expand::{self, Table};
use crate::graph::Ty;
use crate::graph::rust::type_path;
use crate::ptx;
use crate::schedule::rows::{ARGS, SLOTS};
use crate::schedule::rule::{Operand, Role};

/// The most that `clippy::too_many_arguments` lets a function have, by default.
const CLIPPY_PARAMETERS: usize = 7;

pub fn table(kernel: &Adagrad, name: &Ident, wants_ptx: bool) -> Table {
    let (rule, names) = (&kernel.rule, expand::parameter_names(&kernel.parameter_names));
    let types = rule.operands.iter().map(declared_type);
    let routines = [portable::portable(kernel), portable::reference(name, rule)];
    let module = wants_ptx.then(|| ptx::sparse::module(rule, &kernel.block_sizes));
    Table {
        items: quote! {
            const _: fn(#(#types),*) = #name;
            const _: () = ::core::assert!(__kernels::__private::RowArgs::SLOTS == #SLOTS);
            #(#routines)*
        },
        layouts: vec![&ARGS],
        ty: quote!(__kernels::RuleTable),
        constructor: quote!(__kernels::__private::rule_table),
        fields: describe(kernel, &names),
        variant_constructor: quote!(__kernels::__private::rule_variant),
        portable: quote!(__kernels_portable, &[]),
        members: members(&rule.operands, &names),
        ptx: module.map(|module| (module, apply_on(&rule.operands, &names))),
    }
}

/// The runtime's `Rule`.
fn describe(kernel: &Adagrad, names: &[Ident]) -> TokenStream {
    let rule = &kernel.rule;
    let parameters = rule.operands.iter().zip(names).map(|(operand, name)| {
        let (name, role) =
            (name.unraw().to_string(), format_ident!("{}", format!("{:?}", operand.role)));
        let (is_double, is_mutable) = (operand.ty == Ty::F64, operand.is_mutable);
        quote!(__kernels::__private::Parameter {
            name: #name,
            role: __kernels::__private::ParameterRole::#role,
            is_double: #is_double,
            is_mutable: #is_mutable,
        })
    });
    let prefetch = kernel.prefetch.map_or(quote!(None), |rows| quote!(Some(#rows)));
    let (fast_math, may_panic) = (rule.fast_math, kernel.may_panic);
    let zero_sign_is_free = rule.graph.zero_sign_is_free(&rule.roots());
    quote!(__kernels::__private::Rule {
        parameters: &[#(#parameters),*],
        prefetch: ::core::option::Option::#prefetch,
        reference: __kernels_reference,
        fast_math: #fast_math,
        may_panic: #may_panic,
        zero_sign_is_free: #zero_sign_is_free,
    })
}

/// For a function that takes `more` parameters than the rule. Clippy counts them even in a macro, so
/// this is the one lint that an expansion ever allows.
pub fn allow_parameters(rule: usize, more: usize) -> Option<TokenStream> {
    let is_over = rule <= CLIPPY_PARAMETERS && rule + more > CLIPPY_PARAMETERS;
    is_over.then(|| quote!(#[cfg_attr(clippy, allow(clippy::too_many_arguments))]))
}

/// `apply` and `reference`. They are generic, so they are compiled only where they are called.
fn members(operands: &[Operand], names: &[Ident]) -> TokenStream {
    // The rule may have a parameter of this name too.
    let rows = Ident::new("rows", Span::mixed_site());
    let (types, allow) = (operands.iter().map(argument_type), allow_parameters(names.len(), 1));
    let signature = quote! {
        (#rows: __kernels::Rows<'_, impl __kernels::RowIndex>, #(#names: #types),*)
            -> ::core::result::Result<(), __kernels::Error>
    };
    let variants = operands.iter().map(argument_variant);
    let arguments = quote!(#rows, &mut [#(__kernels::__private::Argument::#variants(#names)),*]);
    quote! {
        /// Applies the rule to each of `rows` in turn.
        ///
        /// # Errors
        ///
        /// Lengths that do not fit are refused before anything is written. At an index outside
        /// the table, the rows before it have been applied and no later one has.
        #[inline]
        #allow
        pub fn apply #signature {
            __kernels::__private::apply_rule(&__kernels_table, #arguments)
        }

        /// As `apply`, but slowly, by calling the function as it was written.
        ///
        /// # Errors
        ///
        /// As for `apply`.
        #allow
        pub fn reference #signature {
            __kernels::__private::apply_reference(&__kernels_table, #arguments)
        }
    }
}

fn apply_on(operands: &[Operand], names: &[Ident]) -> TokenStream {
    // The rule may have parameters of these names too.
    let [stream, rows] = ["stream", "rows"].map(|name| Ident::new(name, Span::mixed_site()));
    let types = operands.iter().map(|operand| match (operand.role, type_path(operand.ty)) {
        (Role::Hyperparameter, ty) => ty,
        (_, ty) => borrowed(operand, quote!(__kernels::gpu::ptx::Buffer<#ty>)),
    });
    let (kinds, allow) = (operands.iter().map(argument_variant), allow_parameters(names.len(), 2));
    quote! {
        /// As `apply`, on device buffers. It queues the update on the stream and returns.
        ///
        /// # Errors
        ///
        /// Lengths that do not fit are refused at once. A bad index or offset is reported when
        /// the stream is next synchronised.
        #allow
        pub fn apply_on(
            #stream: __kernels::gpu::stream::Stream<'_, __kernels::gpu::backends::Cuda>,
            #rows: __kernels::gpu::Rows<'_, impl __kernels::RowIndex + __kernels::gpu::ptx::Pod>,
            #(#names: #types),*
        ) -> ::core::result::Result<(), __kernels::gpu::ptx::Error> {
            __kernels::__private::apply_rule_on(
                &__kernels_table, #stream, #rows, &[#(__kernels::__private::DeviceArgument::#kinds(#names)),*],
            )
        }
    }
}

/// The variant of the runtime's `Argument` that carries an operand.
fn argument_variant(operand: &Operand) -> Ident {
    let element = if operand.ty == Ty::F64 { "Double" } else { "Single" };
    match operand.role {
        Role::Hyperparameter => format_ident!("{element}"),
        _ if operand.is_mutable => format_ident!("Mutable{element}s"),
        _ => format_ident!("{element}s"),
    }
}

fn borrowed(operand: &Operand, ty: TokenStream) -> TokenStream {
    if operand.is_mutable { quote!(&mut #ty) } else { quote!(&#ty) }
}

/// An operand's type in the user's function.
fn declared_type(operand: &Operand) -> TokenStream {
    match operand.role {
        Role::Table => borrowed(operand, quote!(__kernels::Row)),
        Role::Batch => quote!(__kernels::Row),
        Role::Entry | Role::Hyperparameter => part_type(operand),
    }
}

/// The type of an operand's part for one row, in memory.
pub fn part_type(operand: &Operand) -> TokenStream {
    match operand.role {
        Role::Entry => borrowed(operand, type_path(operand.ty)),
        _ => argument_type(operand),
    }
}

/// An operand's type in `apply`.
fn argument_type(operand: &Operand) -> TokenStream {
    let element = type_path(operand.ty);
    if operand.role == Role::Hyperparameter {
        element
    } else {
        borrowed(operand, quote!([#element]))
    }
}
