//! The tokens of a rule's dispatch table and its public members.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::ItemFn;
use syn::ext::IdentExt;

use super::options::Options;
use super::source::Source;
use super::{Variant, portable};
use crate::expand;
use crate::graph::rust::type_path;
use crate::graph::{Op, Ty};
use crate::ir::Pool;
use crate::ptx;
use crate::schedule::rows::{ARGS, SLOTS};
use crate::schedule::rule::{Operand, Role};

pub fn expand(
    function: &ItemFn,
    source: &Source,
    options: &Options,
    (variants, pool): (&[Variant], &Pool),
) -> TokenStream {
    let (name, rule) = (&function.sig.ident, &source.rule);
    let types = rule.operands.iter().map(declared_type);
    let signature = quote!(const _: fn(#(#types),*) = #name;);
    let layout = expand::assert_layout(&ARGS);
    let constants = expand::constants(&source.named, pool);
    let routines = [portable::portable(source), portable::reference(name, rule)];

    let functions = variants.iter().map(|variant| variant.routines.functions());
    let cfgs = variants.iter().map(|variant| expand::cfg_arch(variant.routines.target.arch()));
    let descriptions = variants.iter().map(|variant| &variant.description);
    let listings = variants.iter().map(|variant| variant.routines.listing());
    let (description, members) = (describe(name, source, options), members(source));
    let ptx = options.wants_ptx.then(|| {
        let names = expand::parameter_names(&source.names);
        ptx::Variant::of_rule((rule, &source.named), &names, &options.block_sizes)
    });
    let ptx::Variant { items: ptx_items, description: ptx_variant, listing: ptx_listing, launcher } =
        ptx.unwrap_or_default();
    let companion = expand::generated(quote!(#name));

    quote! {
        #signature
        #layout
        const _: () = ::core::assert!(__kernels::__private::RowArgs::SLOTS == #SLOTS);
        #constants
        #(#routines)*
        #(#functions)*
        #ptx_items

        // Each routine was compiled from the rule, for the parameters that the signature asserts.
        static __kernels_table: __kernels::RuleTable = unsafe {
            __kernels::__private::rule_table(#description, &[
                #(#cfgs #descriptions,)*
                #ptx_variant
                __kernels::__private::portable_rule_variant(__kernels_portable),
            ])
        };

        impl #companion {
            /// The rule's variants, best first.
            pub const TABLE: &'static __kernels::RuleTable = &__kernels_table;
            /// The assembly of each variant, for every architecture.
            pub const ASSEMBLY: &'static [__kernels::Listing] = &[#(#listings,)* #ptx_listing];
            #members
            #launcher
        }
    }
}

/// The runtime's `Rule`.
fn describe(name: &Ident, source: &Source, options: &Options) -> TokenStream {
    let (label, rule) = (name.unraw().to_string(), &source.rule);
    let parameters =
        rule.operands.iter().zip(expand::parameter_names(&source.names)).map(|(operand, name)| {
            let (name, role) =
                (name.unraw().to_string(), Ident::new(role(operand), Span::call_site()));
            let (is_double, is_mutable) = (operand.ty == Ty::F64, operand.is_mutable);
            quote!(__kernels::__private::Parameter {
                name: #name,
                role: __kernels::__private::ParameterRole::#role,
                is_double: #is_double,
                is_mutable: #is_mutable,
            })
        });
    let prefetch = options.prefetch.map_or(quote!(None), |rows| quote!(Some(#rows)));
    let (fast_math, may_panic) = (rule.fast_math, source.may_panic);
    let zero_sign_is_free = rule
        .graph
        .contains(&rule.roots(), |node| node.ty.is_float() && matches!(node.op, Op::Min | Op::Max));
    quote!(__kernels::__private::Rule {
        name: #label,
        parameters: &[#(#parameters),*],
        prefetch: ::core::option::Option::#prefetch,
        reference: __kernels_reference,
        fast_math: #fast_math,
        may_panic: #may_panic,
        zero_sign_is_free: #zero_sign_is_free,
    })
}

fn role(operand: &Operand) -> &'static str {
    match operand.role {
        Role::Table => "Table",
        Role::Entry => "Entry",
        Role::Batch => "Batch",
        Role::Hyperparameter => "Hyperparameter",
    }
}

/// `apply` and `reference`. They are generic, so they are compiled only where they are called.
fn members(source: &Source) -> TokenStream {
    let names = expand::parameter_names(&source.names);
    // The rule may have a parameter of this name too.
    let rows = Ident::new("rows", Span::mixed_site());
    let types = source.rule.operands.iter().map(argument_type);
    let signature = quote! {
        (#rows: __kernels::Rows<'_, impl __kernels::RowIndex>, #(#names: #types),*)
            -> ::core::result::Result<(), __kernels::Error>
    };
    let variants = source.rule.operands.iter().map(argument_variant);
    let arguments = quote!(#rows, &mut [#(__kernels::__private::Argument::#variants(#names)),*]);
    quote! {
        /// Applies the rule to each of `rows` in turn.
        ///
        /// # Errors
        ///
        /// Lengths that do not fit are refused before anything is written. At an index outside
        /// the table, the rows before it have been applied and no later one has.
        #[inline]
        pub fn apply #signature {
            __kernels::__private::apply_rule(&__kernels_table, #arguments)
        }

        /// As `apply`, but slowly, by calling the function as it was written.
        ///
        /// # Errors
        ///
        /// As for `apply`.
        pub fn reference #signature {
            __kernels::__private::apply_reference(&__kernels_table, #arguments)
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
