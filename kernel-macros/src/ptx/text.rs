//! A module's text, and its place in an expansion.
//!
//! Only rustc can evaluate a named constant. The text has a hole for each, which a `const fn`
//! fills, so a listing is a complete module and `ptxas` sees an immediate.

use proc_macro2::{Literal, TokenStream};
use quote::quote;

use crate::expand;
use crate::front::NamedConstant;

/// The oldest version and target that have every instruction in use. Loading raises them.
pub const HEADER: &str = ".version 6.3\n.target sm_70\n.address_size 64\n";

/// Appears in no PTX.
const HOLE: char = '#';
const DIGITS: usize = 16;

/// The text of the `ptx` variant.
pub struct Module(pub String);

/// A 64-bit literal, whose low bits will be those of a named constant.
pub fn hole(index: usize) -> String {
    format!("0x{HOLE}{index:0width$}", width = DIGITS - 1)
}

impl Module {
    /// Defines `__kernels_ptx` as the module's `Listing`, beside [`expand::constants`].
    pub fn definition(&self, named: &[NamedConstant]) -> TokenStream {
        let (text, names) = (&self.0, expand::constant_names(named));
        let holes = text.match_indices(HOLE).map(|(at, _)| {
            let index: usize = text[at + 1..at + DIGITS].parse().expect("`hole` wrote an index");
            let name = &names[index];
            quote!((#at, __kernels::__private::repeated(#name)))
        });
        let (length, bytes) = (text.len(), Literal::byte_string(text.as_bytes()));
        quote! {
            static __kernels_ptx_text: [::core::primitive::u8; #length] =
                __kernels::__private::fill_holes(*#bytes, &[#(#holes),*]);
            // The text is ASCII, and so are the digits that fill it.
            const __kernels_ptx: __kernels::Listing =
                unsafe { __kernels::__private::ptx_listing(&__kernels_ptx_text) };
        }
    }
}
