//! A block kernel's table: its form as data, and its function over the words of its fields.

use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::BlockKernel;
use super::signature::MOST_FIELDS;
use crate::expand::{self, Table};
use crate::graph::Ty;
use crate::graph::lists::Collect;
use crate::graph::rust::{Renderer, element_type, input, type_path};
use crate::schedule::blocks::form::{Form, Meaning, Piece};
use crate::schedule::blocks::join::FIELDS;
use crate::schedule::blocks::{ARGS, SUMS_STRIDE, rounded};

pub fn table(kernel: &BlockKernel, name: &Ident) -> Table {
    let [group, block] = [false, true].map(|is_per_block| Fields::new(&kernel.form, is_per_block));
    let (form, functions) =
        (form(kernel, [&group, &block]), functions(kernel, name, [&group, &block]));
    let ([group_ty, block_ty], to_words) =
        ([group.ty(), block.ty()], [group.to_words(), block.to_words()]);
    let offsets =
        [rounded::SCALE, rounded::SUMS, rounded::CENTRING, rounded::NEGATED_SUMS, rounded::BYTES];
    let layout = quote!(const _: () = __kernels::__private::assert_block_layout(#SUMS_STRIDE, [#(#offsets),*]););
    Table {
        items: quote!(#functions #layout),
        layouts: vec![&ARGS, &rounded::ARGS],
        ty: quote!(__kernels::BlockTable<#group_ty, #block_ty>),
        constructor: quote!(__kernels::__private::block_table),
        fields: quote!(#form, #(#to_words),*),
        variant_constructor: quote!(__kernels::__private::block_variant),
        portable: quote!(__kernels::__private::portable_blocks()),
        members: quote!(),
        ptx: None,
    }
}

/// The fields of a group, or those of a block.
struct Fields {
    names: Vec<Ident>,
    types: Vec<Ty>,
}

impl Fields {
    fn new(form: &Form, is_per_block: bool) -> Self {
        let fields =
            form.fields.iter().zip(FIELDS..).filter(|it| it.0.is_per_block == is_per_block);
        let (names, types) = fields.map(|(field, position)| (input(position), field.ty)).unzip();
        Self { names, types }
    }

    /// What the user gives them as: a tuple, unless there is exactly one.
    fn ty(&self) -> TokenStream {
        tuple(self.types.iter().map(|&ty| type_path(ty)).collect_vec())
    }

    fn to_words(&self) -> TokenStream {
        let (names, unused) = (&self.names, vec![0u64; MOST_FIELDS - self.names.len()]);
        let pattern = tuple(names.iter().map(|name| quote!(#name)).collect_vec());
        quote!(|#pattern| [#(__kernels::__private::repeated(#names),)* #(#unused),*])
    }

    /// Defines each from the array `words`.
    fn read(&self, words: TokenStream) -> TokenStream {
        let (names, positions) = (&self.names, 0..MOST_FIELDS);
        let types = self.types.iter().map(|&ty| type_path(ty));
        quote!(#(let #names: #types = __kernels::__private::from_bits(#words[#positions]);)*)
    }
}

fn tuple(parts: Vec<TokenStream>) -> TokenStream {
    if let [only] = &parts[..] { only.clone() } else { quote!((#(#parts),*)) }
}

fn form(kernel: &BlockKernel, fields: [&Fields; 2]) -> TokenStream {
    let form @ Form { bits, group, meaning, .. } = &kernel.form;
    let flipped_bits = form.flipped_bits();
    let zero_sign_is_free = kernel.graph.zero_sign_is_free(&[kernel.result]);
    let (zero, values) = match meaning {
        Meaning::Offset(zero) => (*zero, &[][..]),
        Meaning::Table(values) => (0, &values[..]),
    };
    let pieces = form.pieces().into_iter().map(|Piece { stored, word, shift, mask }| {
        quote!(__kernels::__private::Piece { stored: #stored, word: #word, shift: #shift, mask: #mask })
    });
    let [of_group, of_block] = fields.map(|it| it.types.iter().copied().map(element_type));
    quote!(&__kernels::__private::Form {
        bits: #bits,
        flipped_bits: #flipped_bits,
        group: #group,
        zero: #zero,
        values: &[#(#values),*],
        pieces: &[#(#pieces),*],
        group_fields: &[#(#of_group),*],
        block_fields: &[#(#of_block),*],
        join: __kernels_join::<false>,
        join_as_written: __kernels_join::<true>,
        zero_sign_is_free: #zero_sign_is_free,
    })
}

fn functions(kernel: &BlockKernel, name: &Ident, [group, block]: [&Fields; 2]) -> TokenStream {
    let BlockKernel { form, graph, result, may_panic, .. } = kernel;
    let types = [Ty::F32; FIELDS].into_iter().chain(form.fields.iter().map(|field| field.ty));
    let (types, float) = (types.map(type_path), type_path(Ty::F32));
    let names: Vec<_> = (0..FIELDS + form.fields.len()).map(input).collect_vec();
    let (terms, fields) =
        (&names[..FIELDS], [group.read(quote!(__fields[0])), block.read(quote!(__fields[1]))]);
    let named = &expand::constant_names(&kernel.names.constants);
    let body = Renderer { graph, named, fast_math: false }.block(*result);
    quote! {
        const __kernels_function: fn(#(#types),*) -> #float = #name;

        fn __kernels_join<const __AS_WRITTEN: ::core::primitive::bool>(
            [#(#terms),*]: [#float; #FIELDS],
            __fields: &[__kernels::__private::FieldWords; 2],
        ) -> #float {
            #(#fields)*
            if __AS_WRITTEN && !#may_panic { __kernels_function(#(#names),*) } else #body
        }
    }
}
