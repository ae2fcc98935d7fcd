//! The pieces that every attribute's expansion is made of.
//!
//! Generated names start with `__kernels`, since items are not hygienic and the user's constant
//! expressions are pasted among them. `__kernels` itself is the `kernels` crate.

mod companion;
mod routines;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Attribute, ItemFn};

pub use self::companion::{failure, generated, parameter_names, success};
pub use self::routines::Routines;
use crate::front::NamedConstant;
use crate::front::groups::without_parentheses;
use crate::graph::rust::type_path;
use crate::ir::{Constant, Pool};
use crate::schedule::Layout;
use crate::target::Arch;

/// Removes and returns the further uses of an attribute that are stacked on the function.
pub fn take_stacked(function: &mut ItemFn, name: &str) -> Vec<Attribute> {
    let is_ours =
        |attr: &mut Attribute| attr.path().segments.last().is_some_and(|s| s.ident == name);
    function.attrs.extract_if(.., is_ours).collect()
}

/// Routines assume 8-byte pointers and little-endian lanes. The rare ABIs without them get the
/// portable variant. So does clippy, which has a lint against either syntax of x86 assembly.
pub fn cfg_arch(arch: Arch) -> TokenStream {
    let name = arch.name();
    quote!(#[cfg(all(target_arch = #name, target_pointer_width = "64", target_endian = "little", not(clippy)))])
}

/// Has rustc confirm that the runtime lays a struct out as the schedule assumed.
pub fn assert_layout(layout: &Layout) -> TokenStream {
    let name = format_ident!("{}", layout.name);
    let fields = layout.fields.iter().map(|field| format_ident!("{field}"));
    let offsets = (0usize..).step_by(8);
    quote! {
        #[cfg(target_pointer_width = "64")]
        const _: () = ::core::assert!(
            #(::core::mem::offset_of!(__kernels::__private::#name, #fields) == #offsets)&&*
        );
    }
}

/// The names under which [`constants`] defines the named constants.
pub fn constant_names(named: &[NamedConstant]) -> Vec<TokenStream> {
    let names = (0..named.len()).map(|index| format_ident!("__kernels_constant{index}"));
    names.map(|name| quote!(#name)).collect()
}

/// The named constants, and the parameter block that every routine reads.
pub fn constants(named: &[NamedConstant], pool: &Pool) -> TokenStream {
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
