//! Assembly as `asm!` functions, and as listings.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use super::cfg_arch;
use crate::compile::Assembly;
use crate::target::{Arch, Target};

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
        let Assembly { text, arguments, pool, frame, clobbers, features, target } = assembly;
        // The frame is a local of the function, so rustc probes the stack where the OS needs that.
        let (local, frame) = frame
            .map(|(register, bytes)| {
                let ty = quote!(::core::mem::MaybeUninit::<__kernels::__private::Frame<#bytes>>);
                (
                    quote!(let mut __frame = #ty::uninit();),
                    quote!(inout(#register) &raw mut __frame => _,),
                )
            })
            .unzip();
        let pointers: Vec<_> =
            (0..arguments.len()).map(|at| format_ident!("__pointer{at}")).collect();
        let cfg = cfg_arch(target.arch());
        // Only the aarch64 assembler refuses an instruction whose feature is not enabled.
        let enabled = features.iter().filter(|_| target.arch() == Arch::Aarch64);
        // Sound to call if the CPU has `features` and the pointers meet the schedule's contract:
        // the text touches no stack but the frame, and no register that is not declared here.
        self.functions.extend(quote! {
            #cfg
            #(#[target_feature(enable = #enabled)])*
            #[inline(never)]
            unsafe fn #function(#(#pointers: *mut ()),*) {
                #local
                unsafe {
                    ::core::arch::asm!(
                        #text,
                        #(inout(#arguments) #pointers => _,)*
                        inout(#pool) &raw const __kernels_pool => _,
                        #frame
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
    pub fn requirements(&self) -> TokenStream {
        let isa = self.target.isa;
        let features: BTreeSet<_> = isa.baseline().iter().chain(&self.features).collect();
        let isa = isa.name();
        quote!(__kernels::__private::Requirements { isa: #isa, features: &[#(#features),*] })
    }

    /// The variant's `Listing`.
    pub fn listing(&self) -> TokenStream {
        let (requirements, text) = (self.requirements(), &self.listing);
        quote!(__kernels::__private::listing(#requirements, #text))
    }
}
