//! A module with all that the runtime must know to launch it, and its place in an expansion.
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

/// The runtime's `PtxModule`, which says what each field means.
#[derive(Default)]
pub struct Module {
    pub text: String,
    pub threads: [usize; 2],
    pub tile: [usize; 2],
    pub epilogue_bytes: usize,
    pub epilogue_words: usize,
    pub block_sizes: Vec<usize>,
}

/// A 64-bit literal, whose low bits will be those of a named constant.
pub fn hole(index: usize) -> String {
    format!("0x{HOLE}{index:0width$}", width = DIGITS - 1)
}

impl Module {
    /// Defines `__kernels_ptx` as the `PtxModule`, beside the named constants.
    pub fn definition(&self, named: &[NamedConstant]) -> TokenStream {
        let Module { text, threads: [down, across], tile: [mr, nr], .. } = self;
        let Module { epilogue_bytes, epilogue_words, block_sizes, .. } = self;
        let names = expand::constant_names(named);
        let holes = text.match_indices(HOLE).map(|(at, _)| {
            let index: usize = text[at + 1..at + DIGITS].parse().expect("`hole` wrote an index");
            let name = &names[index];
            quote!((#at, __kernels::__private::repeated(#name)))
        });
        let (length, bytes) = (text.len(), Literal::byte_string(text.as_bytes()));
        quote! {
            static __kernels_ptx_text: [::core::primitive::u8; #length] =
                __kernels::__private::fill_holes(*#bytes, &[#(#holes),*]);
            const __kernels_ptx: &__kernels::__private::PtxModule = &__kernels::__private::PtxModule {
                // The text is ASCII, and so are the digits that fill it. Checking would be slow.
                text: unsafe { ::core::str::from_utf8_unchecked(&__kernels_ptx_text) },
                threads: [#down, #across],
                tile: [#mr, #nr],
                epilogue_bytes: #epilogue_bytes,
                epilogue_words: #epilogue_words,
                block_sizes: &[#(#block_sizes),*],
            };
        }
    }
}
