//! What the `ptx` variant adds to each attribute's expansion.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;

use super::gemm::{self, Tiling};
use super::{epilogue, sparse};
use crate::epilogue::source::{Role as Passed, Source};
use crate::expand;
use crate::front::NamedConstant;
use crate::graph::Ty;
use crate::graph::rust::type_path;
use crate::schedule::rule::{Role, Rule};
use crate::schedule::step::Fold;

/// Each part is empty for a kernel that has no such variant.
#[derive(Default)]
pub struct Variant {
    /// Items, among those that define the named constants.
    pub items: TokenStream,
    /// An element of the table's list of variants, with its comma.
    pub description: TokenStream,
    /// An element of `ASSEMBLY`, with its comma.
    pub listing: TokenStream,
    /// The associated function that takes device buffers.
    pub launcher: TokenStream,
}

impl Variant {
    /// `sizes` are `mr`, `nr` and `unroll`. `portable` is the table's portable variant, whose
    /// routines fill the fields that only a CPU uses.
    pub fn of_fold(
        (fold, named): (&Fold, &[NamedConstant]),
        sizes: [Option<usize>; 3],
        portable: &TokenStream,
    ) -> Result<Self, String> {
        let tiling = Tiling::choose(fold, sizes)?;
        let [mr, nr] = tiling.axes.map(|axis| axis.per_thread);
        let description =
            quote!(__kernels::__private::ptx_variant(#portable, __kernels_ptx, [#mr, #nr]));
        Ok(Self::new(gemm::module(fold, tiling).definition(named), description, quote!()))
    }

    pub fn of_rule(
        (rule, named): (&Rule, &[NamedConstant]),
        names: &[Ident],
        block_sizes: &[usize],
    ) -> Self {
        let (module, widths) = sparse::module(rule, block_sizes);
        let description = quote!(__kernels::__private::ptx_rule_variant(
            __kernels_portable, __kernels_ptx, &[#((#widths, __kernels_portable)),*]
        ));
        Self::new(module.definition(named), description, apply_on(rule, names))
    }

    pub fn of_epilogue(name: &Ident, source: &Source) -> Result<Self, String> {
        let items = epilogue::module(source)?.definition(&source.named);
        let count = source.parameters.len();
        let description =
            quote!(__kernels::__private::ptx_epilogue::<__kernels_formula, #count>(__kernels_ptx));
        Ok(Self::new(items, description, on_device(name, source)))
    }

    fn new(items: TokenStream, description: TokenStream, launcher: TokenStream) -> Self {
        // The runtime has its device calls under the same conditions.
        let launcher = match cfg!(feature = "cuda") && !launcher.is_empty() {
            true => quote!(#[cfg(any(unix, windows))] #launcher),
            false => quote!(),
        };
        Self {
            items,
            description: quote!(#description,),
            listing: quote!(__kernels_ptx,),
            launcher,
        }
    }
}

fn apply_on(rule: &Rule, names: &[Ident]) -> TokenStream {
    // The rule may have parameters of these names too.
    let [stream, rows] = ["stream", "rows"].map(|name| Ident::new(name, Span::mixed_site()));
    let typed = rule.operands.iter().map(|operand| {
        let (ty, precision) =
            (type_path(operand.ty), if operand.ty == Ty::F64 { "Double" } else { "Single" });
        let buffer = quote!(__kernels::gpu::ptx::Buffer<#ty>);
        match operand.role {
            Role::Hyperparameter => (ty, format_ident!("{precision}")),
            _ if operand.is_mutable => (quote!(&mut #buffer), format_ident!("Mutable{precision}s")),
            _ => (quote!(&#buffer), format_ident!("{precision}s")),
        }
    });
    let (types, kinds): (Vec<_>, Vec<_>) = typed.unzip();
    quote! {
        /// As `apply`, on device buffers. It queues the update on the stream and returns.
        ///
        /// # Errors
        ///
        /// Lengths that do not fit are refused at once. A bad index or offset is reported when
        /// the stream is next synchronised.
        pub fn apply_on(
            #stream: __kernels::gpu::stream::Stream<'_, __kernels::gpu::backends::Cuda>,
            #rows: __kernels::gpu::Rows<'_, impl __kernels::RowIndex + __kernels::gpu::ptx::Pod>,
            #(#names: #types),*
        ) -> ::core::result::Result<(), __kernels::gpu::ptx::Error> {
            __kernels::__private::apply_rule_on(
                &__kernels_table, #stream, #rows, &[#(__kernels::__private::DeviceArgument::#kinds(#names)),*],
            )
        }
    }
}

fn on_device(function: &Ident, source: &Source) -> TokenStream {
    let (mut declared, mut operands) = (Vec::new(), Vec::new());
    let names = expand::parameter_names(source.parameters.iter().map(|it| &it.name));
    for (parameter, name) in source.parameters.iter().zip(names) {
        let ty = type_path(parameter.ty);
        let (taken, constructor) = match parameter.role {
            Passed::Sum | Passed::Output => continue,
            Passed::Scalar => (ty, quote!(scalar)),
            Passed::PerRow => (quote!(&'a __kernels::gpu::ptx::Buffer<#ty>), quote!(per_row)),
            Passed::PerCol => (quote!(&'a __kernels::gpu::ptx::Buffer<#ty>), quote!(per_col)),
            Passed::PerElement => (quote!(__kernels::gpu::MatRef<'a, #ty>), quote!(per_element)),
        };
        let label = format!("`{}` of `{}`", name.unraw(), function.unraw());
        declared.push(quote!(#name: #taken));
        operands.push(quote!((#label, __kernels::__private::DeviceOperand::#constructor(#name))));
    }
    let [sum, output] = [source.parameters[0].ty, source.graph[source.result].ty].map(type_path);
    quote! {
        /// As `with`, on device buffers, for `gpu::Gemm::epilogue`.
        pub fn on_device<'a>(#(#declared),*) -> __kernels::gpu::Epilogue<'a, #sum, #output> {
            // There is one operand for each parameter that takes one, of its role and type.
            unsafe { __kernels::__private::bind_device_epilogue(__kernels_ptx, [#(#operands),*]) }
        }
    }
}
