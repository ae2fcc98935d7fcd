//! `#[helper]`: a function that kernels can call.
//!
//! Three things get its name, one in each namespace, so that any path or `use` that reaches one reaches
//! all: the function, a macro that hands over its graph, and a struct that holds its named constants.

use std::sync::atomic::{AtomicUsize, Ordering};

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{ItemFn, Result, ReturnType, Type, Visibility};

use crate::expand::{self, generated};
use crate::family::Attributes;
use crate::front::groups::without_parentheses;
use crate::front::helper::{HelperFunction, constant_name};
use crate::front::signature::{is_named, parameters, passing, scalar_type, ungroup};
use crate::front::{self, Dialect, Param, Passing};
use crate::graph::Ty;
use crate::graph::lists::Collect;
use crate::graph::rust::type_path;
use crate::invocation::Invocation;

pub fn expand(mut call: Invocation) -> TokenStream {
    let given =
        call.arguments.clone().and_then(|arguments| Attributes::parse(vec![arguments], &["crate"]));
    let expansion = given.and_then(|mut given| {
        given.helpers = std::mem::take(&mut call.helpers);
        compile(&call.function, &given).or_else(|error| call.fetch("helper", &given).ok_or(error))
    });
    expansion.unwrap_or_else(|error| {
        // Its callers then fail with this same error, and not for want of a macro.
        let error = error.to_compile_error();
        let relay = relay(&call.function, quote!(#error));
        let function = expand::without_body(call.function);
        quote!(#function #relay #error)
    })
}

pub fn method(Invocation { function, .. }: Invocation) -> TokenStream {
    let name = function.sig.ident.to_string();
    let relay = relay(&function, quote!($($resume)*! { $($state)* #name }));
    quote!(#function #relay)
}

fn compile(function: &ItemFn, given: &Attributes) -> Result<TokenStream> {
    let (mut params, mut declared, mut takes_rows) = (Vec::new(), Vec::new(), false);
    let krate = expand::crate_path(given.krate.as_ref());
    // Each type, and the same by its full path, for rustc to confirm.
    let mut element = |ty: &Type| -> Result<(Ty, TokenStream)> {
        takes_rows |= row_type(ty).is_some();
        match row_type(ty).map(|(name, ty)| (format_ident!("{name}"), ty)) {
            Some((name, ty)) => Ok((ty, quote!(__kernels::#name))),
            None => scalar_type(ty).map(|ty| (ty, type_path(ty))),
        }
    };
    for (name, typed) in parameters(&function.sig)? {
        let (passing, referent) = passing(&typed.ty);
        let (ty, path) = element(referent)?;
        params.push(Param { name, ty, passing, is_row: row_type(referent).is_some() });
        declared.push(match passing {
            Passing::Value => path,
            Passing::Shared => quote!(&#path),
            Passing::Mutable => quote!(&mut #path),
        });
    }
    let returned: Vec<&Type> = match &function.sig.output {
        ReturnType::Default => Vec::new(),
        ReturnType::Type(_, ty) => match ungroup(ty) {
            Type::Tuple(tuple) if tuple.elems.len() != 1 => tuple.elems.iter().collect_vec(),
            one => vec![one],
        },
    };
    let (returns, paths): (Vec<_>, Vec<_>) =
        returned.iter().copied().map(element).collect::<Result<_>>()?;
    let output = if let [one] = &paths[..] {
        quote!(-> #one)
    } else if paths.is_empty() {
        quote!()
    } else {
        quote!(-> (#(#paths),*))
    };

    let dialect = if takes_rows { Dialect::Rows } else { Dialect::Scalars };
    let body = front::parse(&params, &returns, &function.block, (dialect, &given.helpers))?;
    let written = |(param, &last): (&Param, _)| {
        (param.ty, (param.passing == Passing::Mutable).then_some(last))
    };
    let parameters = params.iter().zip(&body.finals).map(written).collect_vec();
    let front::Function { graph, names, results, may_panic, operations, .. } = body;
    let results =
        results.into_iter().zip(returned.iter().map(|ty| row_type(ty).is_some())).collect_vec();
    let text =
        HelperFunction { graph, parameters, results, takes_rows, may_panic, operations }.text();

    let name = generated(function.sig.ident.to_token_stream());
    let constants = names.constants.iter().enumerate().map(|(at, constant)| {
        let (name, ty, value) =
            (constant_name(at), type_path(constant.ty), without_parentheses(&constant.expr));
        quote!(#[doc(hidden)] pub const #name: #ty = #value;)
    });
    let items = quote! {
        const _: fn(#(#declared),*) #output = #name;
        impl #name { #(#constants)* }
    };
    let relay = relay(function, quote!($($resume)*! { $($state)* #text }));
    let beside = expand::beside(function, &krate, &names.types, items, None);
    Ok(quote!(#beside #relay))
}

/// The name of a `Row` or a `Mask`, and the type of its elements.
fn row_type(ty: &Type) -> Option<(&'static str, Ty)> {
    [("Row", Ty::F32), ("Mask", Ty::Bool)].into_iter().find(|it| is_named(ty, it.0))
}

/// The macro of the function's name, which `Invocation::fetch` calls.
fn relay(function: &ItemFn, body: TokenStream) -> TokenStream {
    // An exported macro lands in the crate's root, where its name must be unique.
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let (name, visibility) = (&function.sig.ident, &function.vis);
    let unique =
        format_ident!("__kernels_helper{}_{}", COUNT.fetch_add(1, Ordering::Relaxed), name.unraw());
    let export = matches!(visibility, Visibility::Public(_)).then(|| quote!(#[macro_export]));
    let cfgs = expand::conditions(function);
    let import = generated(quote!(#visibility use #unique as #name;));
    quote! {
        #(#cfgs)* #[doc(hidden)] #export
        macro_rules! #unique { ([$($resume:tt)*] $($state:tt)*) => { #body }; }
        #(#cfgs)* #[doc(hidden)] #import
    }
}
