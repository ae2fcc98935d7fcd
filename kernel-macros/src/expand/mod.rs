//! The pieces that every attribute's expansion is made of.
//!
//! Generated names start with `__kernels`, since items are not hygienic and the user's constant
//! expressions are pasted among them. `__kernels` itself is the `kernels` crate.

mod companion;
mod dependency;
mod manifest;
mod routines;
mod table;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

pub use self::companion::{
    beside, conditions, crate_path, failure, generated, parameter_names, success, without_body,
};
pub use self::routines::{Routines, Variant};
pub use self::table::Table;
use crate::front::NamedConstant;
use crate::front::groups::without_parentheses;
use crate::graph::lists::Collect;
use crate::graph::rust::type_path;
use crate::ir::{Constant, Pool};

/// The names under which [`constants`] defines the named constants.
pub fn constant_names(named: &[NamedConstant]) -> Vec<TokenStream> {
    let names = (0..named.len()).map(|index| format_ident!("__kernels_constant{index}"));
    names.map(|name| quote!(#name)).collect_vec()
}

/// The named constants, and the parameter block that every routine reads.
fn constants(named: &[NamedConstant], pool: &Pool) -> TokenStream {
    let names = constant_names(named);
    let types = named.iter().map(|constant| type_path(constant.ty));
    let values = named.iter().map(|constant| without_parentheses(&constant.expr));
    let words = pool.words.iter().map(|word| match *word {
        Constant::Bits(bits) => quote!(#bits),
        Constant::Named(index) => {
            let name = &names[index];
            quote!(__kernels::__private::repeated(#name))
        }
    });
    let length = pool.words.len();
    quote! {
        #(const #names: #types = #values;)*
        static __kernels_pool: [::core::primitive::u64; #length] = [#(#words),*];
    }
}
