//! What `#[adagrad_kernel]` and `#[row_kernel]` share: the reading of a body of rows, and the parts of
//! their expansions that are alike.

mod signature;

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;

pub use self::signature::{Body, Declared};
use crate::graph::Ty;
use crate::graph::rust::{element_type, input, runtime_variant, type_path};
use crate::schedule::rows::rule::{Exchanged, Operand, Role, Rule};

/// The name of an operand's memory for the current row.
pub fn part(position: usize) -> Ident {
    format_ident!("__part{position}")
}

pub fn borrowed(is_mutable: bool, ty: TokenStream) -> TokenStream {
    if is_mutable { quote!(&mut #ty) } else { quote!(&#ty) }
}

/// The runtime's `RowParameter`.
pub fn describe(name: &str, Operand { role, ty, is_mutable }: Operand) -> TokenStream {
    let (role, ty) = (runtime_variant("Role", role), element_type(ty));
    quote!(__kernels::__private::RowParameter {
        name: #name,
        role: #role,
        ty: #ty,
        is_mutable: #is_mutable,
    })
}

impl Body {
    /// Has rustc confirm the function's signature, and names it `__kernels_function`.
    pub fn confirm(&self, function: &Ident) -> TokenStream {
        let types = self.declared.iter().map(|it| {
            let ty =
                if it.operand.role.is_row() { quote!(__kernels::Row) } else { type_path(it.ty) };
            if it.is_reference { borrowed(it.operand.is_mutable, ty) } else { ty }
        });
        quote!(const __kernels_function: fn(#(#types),*) = #function;)
    }

    /// The runtime's `RowFunction`. `label` gives what errors call a parameter of some name.
    pub fn description(&self, label: impl Fn(String) -> String) -> TokenStream {
        let (rule, may_panic) = (&self.rule, self.may_panic);
        let parameters = (self.parameter_names().into_iter().zip(&rule.operands))
            .map(|(name, &operand)| describe(&label(name.unraw().to_string()), operand));
        let exchanged = rule.exchanged.iter().map(|Exchanged { source, pairs, halves }| {
            quote!(__kernels::__private::Exchanged { source: #source, pairs: #pairs, halves: #halves })
        });
        let (fast_math, width_multiple) = (rule.fast_math, rule.width_multiple);
        let zero_sign_is_free = rule.graph.zero_sign_is_free(&rule.roots());
        quote!(__kernels::__private::RowFunction {
            parameters: &[#(#parameters),*],
            exchanged: &[#(#exchanged),*],
            width_multiple: #width_multiple,
            reference: __kernels_reference,
            fast_math: #fast_math,
            may_panic: #may_panic,
            zero_sign_is_free: #zero_sign_is_free,
        })
    }

    /// Calls the function as the user wrote it, on one row. Each [`part`] is a slice, of one element
    /// unless it is a row, and `__width` is in scope. `rule` is the body's own, or its stochastic twin.
    pub fn call_as_written(&self, rule: &Rule) -> TokenStream {
        let (mut loads, mut arguments, mut stores) = (Vec::new(), Vec::new(), Vec::new());
        for (at, (declared, operand)) in self.declared.iter().zip(&self.rule.operands).enumerate() {
            let (part, value) = (part(at), input(at));
            let (load, store) = match operand.role {
                _ if rule.is_stochastic && operand.can_round_stochastically() => {
                    let noise = self::part(rule.noise_operand());
                    (
                        quote!(__arena.load(#part)),
                        quote!(__arena.store_stochastically(#value, #part, #noise)),
                    )
                }
                _ if declared.ty == Ty::Bool => (quote!(#part[0] != 0), quote!()),
                role if role.is_row() => {
                    (quote!(__arena.load(#part)), quote!(__arena.store(#value, #part)))
                }
                _ if operand.ty == declared.ty => (quote!(#part[0]), quote!(#part[0] = #value)),
                _ => (
                    quote!(__kernels::__private::Stored::widen(#part[0])),
                    quote!(#part[0] = __kernels::__private::Stored::narrow(#value)),
                ),
            };
            let mutability = operand.is_mutable.then(|| quote!(mut));
            loads.push(quote!(let #mutability #value = #load;));
            stores.extend(operand.is_mutable.then_some(store));
            arguments.push(if declared.is_reference {
                quote!(&#mutability #value)
            } else {
                quote!(#value)
            });
        }
        quote! {
            let __arena = __kernels::__private::Arena::open(__width);
            #(#loads)*
            __kernels_function(#(#arguments),*);
            #(#stores;)*
        }
    }

    /// Each parameter with the type of its memory, as the caller gives it.
    pub fn given(&self) -> impl Iterator<Item = (Ident, Operand)> + use<'_> {
        let given = |it: &Declared| {
            if it.ty == Ty::Bool { Operand { ty: it.ty, ..it.operand } } else { it.operand }
        };
        self.parameter_names().into_iter().zip(self.declared.iter().map(given))
    }

    fn parameter_names(&self) -> Vec<Ident> {
        crate::expand::parameter_names(self.declared.iter().map(|it| &it.name))
    }
}

impl Declared {
    /// The operand that routines see. The runtime widens a batch, since it may have to sum its rows.
    fn compiled(&self) -> Operand {
        let ty = if self.operand.role == Role::Batch { Ty::F32 } else { self.operand.ty };
        Operand { ty, ..self.operand }
    }
}
