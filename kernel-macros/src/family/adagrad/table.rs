//! A rule's table and its public members.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;

use super::{Adagrad, portable};
use crate::expand::Table;
use crate::family::rows::{Body, borrowed};
use crate::graph::Ty;
use crate::graph::lists::MapEach;
use crate::graph::rust::{option, type_path};
use crate::ptx;
use crate::schedule::rows::indexed::{ARGS, RUN, RUN_BYTES, SLOTS};
use crate::schedule::rows::rule::{Operand, Role};

/// The most that `clippy::too_many_arguments` lets a function have, by default.
const CLIPPY_PARAMETERS: usize = 7;

pub fn table(
    Adagrad { body, stochastic, block_sizes, prefetch }: &Adagrad,
    name: &Ident,
    wants_ptx: bool,
) -> Table {
    let (signature, function) = (body.confirm(name), body.description(|name| name));
    let mut routines = vec![
        portable::portable(quote!(__kernels_portable), body, &body.rule),
        portable::reference(quote!(__kernels_reference), body, &body.rule),
    ];
    let (stochastic_portable, stochastic_reference) = stochastic
        .as_ref()
        .map(|rule| {
            let [own, reference] =
                [quote!(__kernels_stochastic), quote!(__kernels_stochastic_reference)];
            routines.push(portable::portable(own.clone(), body, rule));
            routines.push(portable::reference(reference.clone(), body, rule));
            (quote!((#own, &[])), reference)
        })
        .unzip();
    let [stochastic_portable, stochastic_reference] =
        [stochastic_portable, stochastic_reference].map_each(option);
    let prefetch = prefetch.map_or(quote!(None), |rows| quote!(Some(#rows)));
    let module = wants_ptx.then(|| {
        // A GPU widens a batch as it reads it.
        let mut rule = body.rule.clone();
        rule.operands.iter_mut().zip(&body.declared).for_each(|(own, given)| *own = given.operand);
        ptx::sparse::module(&rule, block_sizes)
    });
    Table {
        items: quote! {
            #signature
            const _: () = ::core::assert!(__kernels::__private::RowArgs::SLOTS == #SLOTS);
            const _: () = ::core::assert!(::core::mem::size_of::<__kernels::__private::IndexRun>() == #RUN_BYTES);
            #(#routines)*
        },
        layouts: vec![&ARGS, &RUN],
        ty: quote!(__kernels::RuleTable),
        constructor: quote!(__kernels::__private::rule_table),
        fields: quote!(#function, ::core::option::Option::#prefetch, #stochastic_reference),
        variant_constructor: quote!(__kernels::__private::rule_variant),
        portable: quote!((__kernels_portable, &[]), #stochastic_portable),
        members: members(body),
        ptx: module.map(|module| (module, apply_on(body))),
    }
}

/// `apply` and `reference`. They are generic, so they are compiled only where they are called.
fn members(body: &Body) -> TokenStream {
    // The rule may have a parameter of this name too.
    let rows = Ident::new("rows", Span::mixed_site());
    let (declarations, allow) =
        (declarations(body, |ty| quote!([#ty])), allow_parameters(body.declared.len(), 1));
    let signature = quote! {
        (#rows: __kernels::Rows<'_, impl __kernels::AnyRowIndex>, #declarations)
            -> ::core::result::Result<(), __kernels::Error>
    };
    let arguments = body.given().map(|(name, operand)| match operand {
        Operand { role: Role::Batch, ty, .. } if ty != Ty::F32 => {
            quote!(shared(&__kernels::__private::widened(#name)?))
        }
        _ => constructor(&name, operand),
    });
    let arguments = quote!(#rows, &[#(__kernels::__private::Argument::#arguments),*]);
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

fn apply_on(body: &Body) -> TokenStream {
    // The rule may have parameters of these names too.
    let [stream, rows] = ["stream", "rows"].map_each(|name| Ident::new(name, Span::mixed_site()));
    let declarations = declarations(body, |ty| quote!(__kernels::gpu::ptx::Buffer<#ty>));
    let arguments = body.given().map(|(name, operand)| constructor(&name, operand));
    let allow = allow_parameters(body.declared.len(), 2);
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
            #declarations
        ) -> ::core::result::Result<(), __kernels::gpu::ptx::Error> {
            // Each buffer is declared with the type that the rule stores it as.
            unsafe {
                __kernels::__private::apply_rule_on(
                    &__kernels_table, #stream, #rows, &[#(__kernels::__private::DeviceArgument::#arguments),*],
                )
            }
        }
    }
}

/// The parameters of a member. `list` gives the type that holds many elements of some type.
fn declarations(body: &Body, list: fn(TokenStream) -> TokenStream) -> TokenStream {
    let each = body.given().map(|(name, Operand { role, ty, is_mutable })| {
        let ty = if role == Role::Scalar {
            type_path(ty)
        } else {
            borrowed(is_mutable, list(type_path(ty)))
        };
        quote!(#name: #ty)
    });
    quote!(#(#each),*)
}

/// The call that makes an argument of the runtime's.
fn constructor(name: &Ident, operand: Operand) -> TokenStream {
    match operand.role {
        Role::Scalar if operand.ty == Ty::Bool => quote!(value(::core::primitive::u8::from(#name))),
        Role::Scalar => quote!(value(#name)),
        _ if operand.is_mutable => quote!(mutable(#name)),
        _ => quote!(shared(#name)),
    }
}

/// For a function that takes `more` parameters than the rule. Clippy counts them even in a macro, so
/// this is the one lint that an expansion ever allows.
fn allow_parameters(rule: usize, more: usize) -> Option<TokenStream> {
    let is_over = rule <= CLIPPY_PARAMETERS && rule + more > CLIPPY_PARAMETERS;
    is_over.then(|| quote!(#[cfg_attr(clippy, allow(clippy::too_many_arguments))]))
}
