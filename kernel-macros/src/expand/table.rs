//! A kernel's dispatch table, and the members of its companion.

use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;

use super::{Variant, constants, generated};
use crate::front::Names;
use crate::ir::Pool;
use crate::ptx;
use crate::schedule::Layout;

/// What a family puts in its table.
pub struct Table {
    /// Has rustc confirm the signature, and defines the portable variant.
    pub items: TokenStream,
    /// The runtime's structs that its routines read.
    pub layouts: Vec<&'static Layout>,
    pub ty: TokenStream,
    /// Takes the table's identity, the variants, and then `fields`.
    pub constructor: TokenStream,
    pub fields: TokenStream,
    /// Takes a variant's requirements, and then its fields.
    pub variant_constructor: TokenStream,
    /// The fields of the portable variant. A GPU's variant has them too, and never runs them.
    pub portable: TokenStream,
    pub members: TokenStream,
    /// The module, and the members that launch it.
    pub ptx: Option<(ptx::Module, TokenStream)>,
}

impl Table {
    pub fn expand(
        self,
        name: &Ident,
        names: &Names,
        variants: &[Variant],
        pool: &Pool,
        is_inline: bool,
    ) -> TokenStream {
        let Table {
            items, ty, constructor, fields, variant_constructor, portable, members, ..
        } = &self;
        let (label, companion) = (name.unraw().to_string(), generated(name.to_token_stream()));
        let layouts = self.layouts.iter().copied().map(assert_layout);
        let constants = constants(&names.constants, pool);
        let functions = variants.iter().filter_map(|variant| Some(&variant.code.as_ref()?.0));
        let descriptions = variants.iter().filter_map(|it| it.description(variant_constructor));
        let listings = variants.iter().map(Variant::listing);

        let [module, gpu_variant, gpu_listing, launcher] = match &self.ptx {
            None => Default::default(),
            Some((module, launcher)) => [
                module.definition(&names.constants),
                quote!(#variant_constructor(__kernels_ptx.requirements(), #portable),),
                quote!(__kernels_ptx.listing()),
                // The runtime has its device calls under the same conditions.
                match cfg!(feature = "cuda") && !launcher.is_empty() {
                    true => quote!(#[cfg(any(unix, windows))] #launcher),
                    false => quote!(),
                },
            ],
        };
        let storage = if is_inline { quote!(const) } else { quote!(static) };
        quote! {
            #items
            #(#layouts)*
            #constants
            #(#functions)*
            #module

            static __kernels_identity: __kernels::__private::Identity = __kernels::__private::identity(#label);
            // Each variant was compiled from the function, for the types that `items` asserts.
            #storage __kernels_table: #ty = unsafe {
                #constructor(&__kernels_identity, &[
                    #(#descriptions)*
                    #gpu_variant
                    #variant_constructor(__kernels::__private::Requirements::PORTABLE, #portable),
                ], #fields)
            };

            impl #companion {
                /// The variants, best first.
                pub const TABLE: &'static #ty = &__kernels_table;
                /// The assembly of each variant, for every architecture.
                pub const ASSEMBLY: &'static [__kernels::Listing] = &[#(#listings,)* #gpu_listing];
                #members
                #launcher
            }
        }
    }
}

/// Has rustc confirm that the runtime lays a struct out as the schedule assumed.
fn assert_layout(layout: &Layout) -> TokenStream {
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
