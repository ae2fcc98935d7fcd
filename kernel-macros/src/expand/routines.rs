//! The assembly of one variant, as `asm!` functions and as a listing.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

use crate::compile::Assembly;
use crate::features::Features;
use crate::ir::Pool;
use crate::target::{Arch, Isa, Target};

/// Collects the routines of a variant.
pub struct Routines<'p> {
    pub target: Target,
    pub pool: &'p mut Pool,
    /// If not, only the listing will be seen, and a family may leave minor routines out of it.
    pub is_assembled: bool,
    prefix: String,
    added: Vec<(String, Assembly)>,
}

#[derive(Clone)]
pub struct Variant {
    target: Target,
    features: Features,
    listing: TokenStream,
    /// Its functions, and what its family tells the runtime of them, if it is assembled.
    pub(super) code: Option<(TokenStream, TokenStream)>,
}

impl<'p> Routines<'p> {
    pub fn new(kernel: &Ident, target: Target, pool: &'p mut Pool) -> Self {
        let prefix = format!("{}_{}", syn::ext::IdentExt::unraw(kernel), target.label());
        Self { target, pool, is_assembled: target.arch().is_assembled(), prefix, added: Vec::new() }
    }

    /// Returns the function that runs `assembly`, which takes its pointers as `*mut ()`.
    /// `name` becomes its symbol, for profiles to show, unless an earlier one has the same text.
    pub fn add(&mut self, name: &str, assembly: Assembly) -> Ident {
        if let Some((same, _)) = self.added.iter().find(|(_, other)| other.text == assembly.text) {
            return self.function(same);
        }
        assert!(self.named(name).is_none(), "two routines are both named {name}");
        self.added.push((name.into(), assembly));
        self.function(name)
    }

    /// Forgets an attempt that failed.
    pub fn clear(&mut self) {
        self.added.clear();
    }

    pub fn named(&self, name: &str) -> Option<Ident> {
        self.added.iter().any(|(other, _)| other == name).then(|| self.function(name))
    }

    fn function(&self, name: &str) -> Ident {
        format_ident!("__{}_{name}", self.prefix)
    }

    /// `fields` are the arguments of the family's constructor of variants, after the first.
    pub fn finish(self, fields: TokenStream) -> Variant {
        let (mut listing, mut features) = (String::new(), Features::NONE);
        for (name, assembly) in &self.added {
            listing.extend([&self.prefix, "_", name, ":\n", &assembly.text, "\n"]);
            features |= assembly.features;
        }
        let functions = self.added.iter().map(|(name, it)| definition(&self.function(name), it));
        let code = self.is_assembled.then(|| (parse(&functions.collect::<String>()), fields));
        Variant { target: self.target, features, listing: parse(&format!("r\"{listing}\"")), code }
    }
}

/// The function is sound to call if the CPU has its features and the pointers meet the schedule's
/// contract: the text touches no stack but the frame, and no register that is not declared here.
/// It is generic so that rustc assembles it only where its table is built.
fn definition(function: &Ident, assembly: &Assembly) -> String {
    let Assembly { text, arguments, pool, frame, clobbers, features, target } = assembly;
    let (mut attributes, mut parameters) = (cfg_arch(target.arch()), String::new());
    let (mut local, mut operands) = (String::new(), String::new());
    // Only the aarch64 assembler refuses an instruction whose feature is not enabled.
    if target.arch() == Arch::Aarch64 && *features != Features::NONE {
        attributes += &format!("#[target_feature(enable = {:?})]", features.names().join(","));
    }
    for (at, register) in arguments.iter().enumerate() {
        parameters += &format!("__pointer{at}: *mut __Pointee,");
        operands += &format!("inout({register:?}) __pointer{at} => _,");
    }
    // The frame is a local of the function, so rustc probes the stack where the OS needs that.
    if let Some((register, bytes)) = frame {
        let ty = format!("::core::mem::MaybeUninit::<__kernels::__private::Frame<{bytes}>>");
        local = format!("let mut __frame = {ty}::uninit();");
        operands += &format!("inout({register:?}) &raw mut __frame => _,");
    }
    clobbers.iter().for_each(|register| operands.extend(["out(\"", register, "\") _,"]));
    format!(
        "{attributes} #[inline(never)] unsafe fn {function}<__Pointee>({parameters}) {{
            {local}
            unsafe {{
                ::core::arch::asm!(
                    r\"{text}\", inout({pool:?}) &raw const __kernels_pool => _, {operands}
                    options(nostack, raw),
                )
            }}
        }}"
    )
}

/// The macro runs unoptimised in users' builds, and rustc's lexer does not. So bulk is written as
/// source, and given to rustc directly where it is there to ask.
fn parse(source: &str) -> TokenStream {
    match proc_macro::is_available() {
        true => source.parse::<proc_macro::TokenStream>().ok().map(Into::into),
        false => source.parse().ok(),
    }
    .expect("assembly has no quotation marks")
}

/// Routines assume 8-byte pointers and little-endian lanes. The rare ABIs without them get the
/// portable variant. So does clippy, which has a lint against either syntax of x86 assembly.
fn cfg_arch(arch: Arch) -> String {
    let layout = r#"target_pointer_width = "64", target_endian = "little""#;
    format!("#[cfg(all(target_arch = {:?}, {layout}, not(clippy)))]", arch.name())
}

impl Variant {
    pub fn isa(&self) -> Isa {
        self.target.isa
    }

    /// The same routines as a variant for `lower`, if they need nothing that its tier lacks.
    pub fn for_tier(&self, lower: Target) -> Option<Variant> {
        let is_alike =
            (self.target.arch(), self.target.vector_bytes) == (lower.arch(), lower.vector_bytes);
        (is_alike && lower.isa.baseline().contains(self.features)).then(|| Variant {
            target: lower,
            code: self.code.clone().map(|(_, fields)| (TokenStream::new(), fields)),
            ..self.clone()
        })
    }

    fn requirements(&self) -> TokenStream {
        let (isa, features) = (self.isa().name(), (self.features | self.isa().baseline()).names());
        quote!(__kernels::__private::Requirements::cpu(#isa, &[#(#features),*]))
    }

    /// The runtime's variant, as an element of a list.
    pub(super) fn description(&self, constructor: &TokenStream) -> Option<TokenStream> {
        let ((_, fields), cfg) = (self.code.as_ref()?, parse(&cfg_arch(self.target.arch())));
        let requirements = self.requirements();
        Some(quote!(#cfg #constructor(#requirements, #fields),))
    }

    pub(super) fn listing(&self) -> TokenStream {
        let (requirements, text) = (self.requirements(), &self.listing);
        quote!(__kernels::__private::listing(#requirements, #text))
    }
}
