//! A lookup kernel's table: the form of its rows as data, and its function over their memory.

use proc_macro2::Ident;
use quote::quote;

use super::LookupKernel;
use crate::expand::{self, Table};
use crate::graph::Ty;
use crate::graph::lists::{Collect, MapEach};
use crate::graph::rust::{Renderer, element_type, input, type_path};
use crate::schedule::lookup::{ACC, ARGS, ELEMENT, FIELDS, WEIGHT};

/// The columns of each portable routine. Nibbles are taken in whole bytes, but for the last.
const PORTABLE_COLUMNS: [usize; 4] = [1, 2, 8, 32];

pub fn table(kernel: &LookupKernel, name: &Ident) -> Table {
    let LookupKernel { form, graph, result, may_panic, .. } = kernel;
    let (float, element_ty, bits) =
        (type_path(Ty::F32), type_path(form.element), form.element_bits());
    let types = form.fields.iter().map(|&ty| type_path(ty)).collect_vec();
    let names = (0..FIELDS + form.fields.len()).map(input).collect_vec();
    let ([acc, element, weight], fields) =
        ([ACC, ELEMENT, WEIGHT].map_each(input), &names[FIELDS..]);
    let offsets = (0..fields.len()).map(|at| form.field_offset(at));
    let read = match form.has_nibbles {
        true => quote!((__row[0].add(__column / 2).read() >> (__column % 2 * 4)) & 0xf),
        false => quote!(__row[0].cast::<#element_ty>().add(__column).read()),
    };
    let named = &expand::constant_names(&kernel.names.constants);
    let body = Renderer { graph, named, fast_math: false }.block(*result);
    let portable = PORTABLE_COLUMNS.map(|columns| {
        quote!((#columns, 1, [__kernels_portable::<#columns, false>, __kernels_portable::<#columns, true>]))
    });
    let (field_types, zero_sign_is_free) =
        (form.fields.iter().copied().map(element_type), graph.zero_sign_is_free(&[*result]));
    Table {
        items: quote! {
            const __kernels_function: fn(#float, #element_ty, #float, #(#types),*) -> #float = #name;

            // The row has this column, and its fields.
            #[inline(always)]
            unsafe fn __kernels_step<const __AS_WRITTEN: ::core::primitive::bool>(
                #acc: #float,
                __row: [*const ::core::primitive::u8; 2],
                __column: ::core::primitive::usize,
                #weight: #float,
            ) -> #float {
                let #element = unsafe { #read };
                #(let #fields = unsafe { __row[1].add(#offsets).cast::<#types>().read_unaligned() };)*
                if __AS_WRITTEN && !#may_panic { __kernels_function(#(#names),*) } else #body
            }

            unsafe fn __kernels_portable<const __COLUMNS: ::core::primitive::usize, const __IS_WEIGHTED: ::core::primitive::bool>(
                __args: *mut (),
            ) {
                unsafe { __kernels::__private::each_bag::<__COLUMNS, #bits, __IS_WEIGHTED>(__args, __kernels_step::<false>) }
            }
        },
        layouts: vec![&ARGS],
        ty: quote!(__kernels::LookupTable<#element_ty>),
        constructor: quote!(__kernels::__private::lookup_table),
        fields: quote!(&__kernels::__private::RowForm {
            element_bits: #bits,
            fields: &[#(#field_types),*],
            as_written: __kernels_step::<true>,
            zero_sign_is_free: #zero_sign_is_free,
        }),
        variant_constructor: quote!(__kernels::__private::lookup_variant),
        portable: quote!(&[#(#portable),*]),
        members: quote!(),
        ptx: None,
    }
}
