//! The pieces that every attribute's expansion is made of.
//!
//! Generated names start with `__kernels`, since items are not hygienic and the user's constant
//! expressions are pasted among them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;

use proc_macro_crate::{FoundCrate, crate_name};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::{Attribute, ItemFn};

use crate::compile::Assembly;
use crate::front::NamedConstant;
use crate::graph::rust::type_path;
use crate::ir::{Constant, Pool};
use crate::schedule::Layout;
use crate::target::{Arch, Target};

/// The path of the `kernels` crate, under whatever name the user depends on it.
pub fn crate_path() -> TokenStream {
    let name = match crate_name("kernels") {
        Ok(FoundCrate::Name(name)) => name,
        // `kernels` names itself with `extern crate self`, so that its examples share this path.
        Ok(FoundCrate::Itself) | Err(_) => "kernels".into(),
    };
    let name = Ident::new(&name, Span::call_site());
    quote!(::#name)
}

/// Removes and returns the further uses of an attribute that are stacked on the function.
pub fn take_stacked(function: &mut ItemFn, name: &str) -> Vec<Attribute> {
    let is_ours =
        |attr: &mut Attribute| attr.path().segments.last().is_some_and(|s| s.ident == name);
    function.attrs.extract_if(.., is_ours).collect()
}

/// The struct that shares the function's name, and `items` where no one else can name them.
pub fn companion(function: &ItemFn, items: TokenStream) -> TokenStream {
    let (visibility, name) = (&function.vis, &function.sig.ident);
    let cfgs: Vec<_> = function.attrs.iter().filter(|attr| attr.path().is_ident("cfg")).collect();
    let doc = format!("What the function `{name}` was compiled into.");
    quote! {
        #(#cfgs)*
        #[doc = #doc]
        #[allow(non_camel_case_types, dead_code)]
        #[derive(::core::fmt::Debug, ::core::clone::Clone, ::core::marker::Copy)]
        #visibility struct #name {}

        #(#cfgs)*
        #[allow(dead_code, deprecated, non_snake_case, non_upper_case_globals, unused_parens)]
        #[allow(unreachable_patterns)]
        #[allow(clippy::all, clippy::pedantic, clippy::nursery, clippy::restriction)]
        const _: () = { #items };
    }
}

/// What stands in for an expansion that failed. Each of `members` has the error in its type,
/// which rustc reports once and then lets any use of the member pass.
pub fn failure(mut function: ItemFn, error: &syn::Error, members: &[&str]) -> TokenStream {
    function.block = syn::parse_quote!({ loop {} });
    function.attrs.push(syn::parse_quote!(#[allow(unused)]));
    let (name, error) = (&function.sig.ident, error.to_compile_error());
    if function.sig.receiver().is_some() {
        // An `impl` block has no room for the companion.
        return quote!(#function #error);
    }
    let members = members.iter().map(|member| format_ident!("{member}"));
    // In a type's own place the error would expand to `()`; as an array's length it taints it.
    let items = quote!(impl #name { #(pub const #members: [(); #error] = loop {};)* });
    let companion = companion(&function, items);
    quote!(#function #companion)
}

/// Routines assume 8-byte pointers and little-endian lanes. The rare ABIs without them get the
/// portable variant.
pub fn cfg_arch(arch: Arch) -> TokenStream {
    let name = arch.name();
    quote!(#[cfg(all(target_arch = #name, target_pointer_width = "64", target_endian = "little"))])
}

/// Has rustc confirm that the runtime lays a struct out as the schedule assumed.
pub fn assert_layout(layout: &Layout, krate: &TokenStream) -> TokenStream {
    let name = format_ident!("{}", layout.name);
    let fields = layout.fields.iter().map(|field| format_ident!("{field}"));
    let offsets = (0usize..).step_by(8);
    quote! {
        #[cfg(target_pointer_width = "64")]
        const _: () = ::core::assert!(
            #(::core::mem::offset_of!(#krate::__private::#name, #fields) == #offsets)&&*
        );
    }
}

/// The names under which [`constants`] defines the named constants.
pub fn constant_names(named: &[NamedConstant]) -> Vec<TokenStream> {
    let names = (0..named.len()).map(|index| format_ident!("__kernels_constant{index}"));
    names.map(|name| quote!(#name)).collect()
}

/// The named constants, and the parameter block that every routine reads.
pub fn constants(named: &[NamedConstant], pool: &Pool, krate: &TokenStream) -> TokenStream {
    let names = constant_names(named);
    let types = named.iter().map(|constant| type_path(constant.ty, krate));
    let values = named.iter().map(|constant| &constant.expr);
    let words = pool.words.iter().map(|word| match *word {
        Constant::Bits(bits) => quote!(#bits),
        Constant::Named(index) => {
            let name = &names[index];
            quote!(#krate::__private::repeated(#name))
        }
    });
    let length = pool.words.len();
    quote! {
        #(const #names: #types = #values;)*
        static __kernels_pool: [::core::primitive::u64; #length] = [#(#words),*];
    }
}

/// The routines of one variant, as functions and as a listing.
pub struct Routines {
    pub target: Target,
    prefix: String,
    functions: TokenStream,
    listing: String,
    by_text: HashMap<String, Ident>,
    names: HashSet<String>,
    features: BTreeSet<&'static str>,
}

impl Routines {
    pub fn new(kernel: &Ident, target: Target) -> Self {
        Self {
            target,
            prefix: format!("{}_{}", syn::ext::IdentExt::unraw(kernel), target.label()),
            functions: TokenStream::new(),
            listing: String::new(),
            by_text: HashMap::new(),
            names: HashSet::new(),
            features: BTreeSet::new(),
        }
    }

    /// Returns the function that runs `assembly`, which takes its pointers as `*mut ()`.
    /// `name` becomes its symbol, for profiles to show.
    pub fn add(&mut self, name: &str, assembly: Assembly) -> Ident {
        if let Some(same) = self.by_text.get(&assembly.text) {
            return same.clone();
        }
        let function = format_ident!("__{}_{name}", self.prefix);
        assert!(self.names.insert(name.into()), "two routines are both named {function}");
        let Assembly { text, inputs, clobbers, features, target } = assembly;
        let (pool, inputs) = inputs.split_last().expect("every routine is given the pool");
        let pointers: Vec<_> = (0..inputs.len()).map(|at| format_ident!("__pointer{at}")).collect();
        let cfg = cfg_arch(target.arch());
        // Only the aarch64 assembler refuses an instruction whose feature is not enabled.
        let enabled = features.iter().filter(|_| target.arch() == Arch::Aarch64);
        // Sound to call if the CPU has `features` and the pointers meet the schedule's contract:
        // the text touches no stack, and no register that is not declared here.
        self.functions.extend(quote! {
            #cfg
            #(#[target_feature(enable = #enabled)])*
            #[inline(never)]
            unsafe fn #function(#(#pointers: *mut ()),*) {
                unsafe {
                    ::core::arch::asm!(
                        #text,
                        #(inout(#inputs) #pointers => _,)*
                        inout(#pool) &raw const __kernels_pool => _,
                        #(out(#clobbers) _,)*
                        options(nostack, raw),
                    )
                }
            }
        });
        _ = writeln!(self.listing, "{}_{name}:\n{text}", self.prefix);
        self.features.extend(features);
        self.by_text.insert(text, function.clone());
        function
    }

    /// The same routines as a variant for `lower`, if they need nothing that its tier lacks.
    pub fn lent_to(&self, lower: Target) -> Option<Routines> {
        let is_alike =
            (self.target.arch(), self.target.vector_bytes) == (lower.arch(), lower.vector_bytes);
        let can_run = self.features.iter().all(|feature| lower.isa.baseline().contains(feature));
        (is_alike && can_run).then(|| Routines {
            target: lower,
            prefix: self.prefix.clone(),
            functions: TokenStream::new(),
            listing: self.listing.clone(),
            by_text: self.by_text.clone(),
            names: self.names.clone(),
            features: self.features.clone(),
        })
    }

    pub fn functions(&self) -> &TokenStream {
        &self.functions
    }

    /// The variant's `Requirements`.
    pub fn requirements(&self, krate: &TokenStream) -> TokenStream {
        let isa = self.target.isa;
        let features: BTreeSet<_> = isa.baseline().iter().chain(&self.features).collect();
        let isa = isa.name();
        quote!(#krate::__private::Requirements { isa: #isa, features: &[#(#features),*] })
    }

    /// The variant's `Listing`.
    pub fn listing(&self, krate: &TokenStream) -> TokenStream {
        let (requirements, text) = (self.requirements(krate), &self.listing);
        quote!(#krate::__private::listing(#requirements, #text))
    }
}
