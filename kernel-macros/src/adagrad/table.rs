//! The tokens of a rule's dispatch table and its public members.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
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
    krate: &TokenStream,
) -> TokenStream {
    let (name, rule) = (&function.sig.ident, &source.rule);
    let types = rule.operands.iter().map(|operand| declared_type(operand, krate));
    let signature = quote_spanned!(name.span()=> const _: fn(#(#types),*) = #name;);
    let layout = expand::assert_layout(&ARGS, krate);
    let constants = expand::constants(&source.named, pool, krate);
    let routines = [portable::portable(source, krate), portable::reference(name, rule, krate)];

    let functions = variants.iter().map(|variant| variant.routines.functions());
    let cfgs = variants.iter().map(|variant| expand::cfg_arch(variant.routines.target.arch()));
    let descriptions = variants.iter().map(|variant| &variant.description);
    let listings = variants.iter().map(|variant| variant.routines.listing(krate));
    let (description, members) = (describe(name, source, options, krate), members(source, krate));
    let ptx = options.wants_ptx.then(|| {
        let names = parameter_names(source);
        ptx::Variant::of_rule((rule, &source.named), &names, &options.block_sizes, krate)
    });
    let ptx::Variant { items: ptx_items, description: ptx_variant, listing: ptx_listing, launcher } =
        ptx.unwrap_or_default();

    quote! {
        #signature
        #layout
        const _: () = ::core::assert!(#krate::__private::RowArgs::SLOTS == #SLOTS);
        #constants
        #(#routines)*
        #(#functions)*
        #ptx_items

        // Each routine was compiled from the rule, for the parameters that the signature asserts.
        static __kernels_table: #krate::RuleTable = unsafe {
            #krate::__private::rule_table(#description, &[
                #(#cfgs #descriptions,)*
                #ptx_variant
                #krate::__private::portable_rule_variant(__kernels_portable),
            ])
        };

        impl #name {
            /// The rule's variants, best first.
            pub const TABLE: &'static #krate::RuleTable = &__kernels_table;
            /// The assembly of each variant, for every architecture.
            pub const ASSEMBLY: &'static [#krate::Listing] = &[#(#listings,)* #ptx_listing];
            #members
            #launcher
        }
    }
}

/// The runtime's `Rule`.
fn describe(name: &Ident, source: &Source, options: &Options, krate: &TokenStream) -> TokenStream {
    let (label, rule) = (name.unraw().to_string(), &source.rule);
    let parameters = rule.operands.iter().zip(parameter_names(source)).map(|(operand, name)| {
        let (name, role) = (name.unraw().to_string(), Ident::new(role(operand), Span::call_site()));
        let (is_double, is_mutable) = (operand.ty == Ty::F64, operand.is_mutable);
        quote!(#krate::__private::Parameter {
            name: #name,
            role: #krate::__private::ParameterRole::#role,
            is_double: #is_double,
            is_mutable: #is_mutable,
        })
    });
    let prefetch = options.prefetch.map_or(quote!(None), |rows| quote!(Some(#rows)));
    let (fast_math, may_panic) = (rule.fast_math, source.may_panic);
    let zero_sign_is_free = rule
        .graph
        .contains(&rule.roots(), |node| node.ty.is_float() && matches!(node.op, Op::Min | Op::Max));
    quote!(#krate::__private::Rule {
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

fn parameter_names(source: &Source) -> Vec<Ident> {
    let name = |(at, name): (usize, &Option<Ident>)| {
        name.clone().unwrap_or_else(|| format_ident!("__parameter{at}"))
    };
    source.names.iter().enumerate().map(name).collect()
}

/// `apply` and `reference`. They are generic, so they are compiled only where they are called.
fn members(source: &Source, krate: &TokenStream) -> TokenStream {
    let names = parameter_names(source);
    // The rule may have a parameter of this name too.
    let rows = Ident::new("rows", Span::mixed_site());
    let types = source.rule.operands.iter().map(|operand| argument_type(operand, krate));
    let signature = quote! {
        (#rows: #krate::Rows<'_, impl #krate::RowIndex>, #(#names: #types),*)
            -> ::core::result::Result<(), #krate::Error>
    };
    let variants = source.rule.operands.iter().map(argument_variant);
    let arguments = quote!(#rows, &mut [#(#krate::__private::Argument::#variants(#names)),*]);
    quote! {
        /// Applies the rule to each of `rows` in turn.
        ///
        /// # Errors
        ///
        /// Lengths that do not fit are refused before anything is written. At an index outside
        /// the table, the rows before it have been applied and no later one has.
        #[inline]
        pub fn apply #signature {
            #krate::__private::apply_rule(&__kernels_table, #arguments)
        }

        /// As `apply`, but slowly, by calling the function as it was written.
        ///
        /// # Errors
        ///
        /// As for `apply`.
        pub fn reference #signature {
            #krate::__private::apply_reference(&__kernels_table, #arguments)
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
fn declared_type(operand: &Operand, krate: &TokenStream) -> TokenStream {
    match operand.role {
        Role::Table => borrowed(operand, quote!(#krate::Row)),
        Role::Batch => quote!(#krate::Row),
        Role::Entry | Role::Hyperparameter => part_type(operand, krate),
    }
}

/// The type of an operand's part for one row, in memory.
pub fn part_type(operand: &Operand, krate: &TokenStream) -> TokenStream {
    match operand.role {
        Role::Entry => borrowed(operand, type_path(operand.ty, krate)),
        _ => argument_type(operand, krate),
    }
}

/// An operand's type in `apply`.
fn argument_type(operand: &Operand, krate: &TokenStream) -> TokenStream {
    let element = type_path(operand.ty, krate);
    if operand.role == Role::Hyperparameter {
        element
    } else {
        borrowed(operand, quote!([#element]))
    }
}
