//! What stands beside the user's function: a struct of its name, and a block of hidden items.
//!
//! None of it may raise a lint, and none of it may `allow` one, since that is an error under
//! `forbid`. Lints pass over the tokens of another crate's macro, so the names that are taken from
//! the user are [marked](generated) as this macro's own.

use proc_macro2::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{AttrStyle, Attribute, Error, FnArg, ItemFn, Path, Visibility, parse_quote};

use super::dependency::crate_name;
use crate::elementary;
use crate::front::NamedType;
use crate::graph::Ty;
use crate::graph::lists::Collect;
use crate::graph::rust::type_path;

/// The path of the `kernels` crate, given what `crate = path` said.
pub fn crate_path(given: Option<&Path>) -> TokenStream {
    given.map(|path| generated(path.to_token_stream())).unwrap_or_else(|| {
        let name = Ident::new(&crate_name(), Span::call_site());
        quote!(::#name)
    })
}

/// A kernel and its companion. `types` are those that the body names.
pub fn success(
    function: &ItemFn,
    krate: Option<&Path>,
    types: &[NamedType],
    items: TokenStream,
) -> TokenStream {
    let name = generated(function.sig.ident.to_token_stream());
    // What only the table uses is not dead code.
    let items = quote!(#items const _: () = { let _ = (#name, #name::TABLE); };);
    beside(function, &crate_path(krate), types, items, Some(documentation(function)))
}

fn documentation(function: &ItemFn) -> String {
    format!("What the function `{}` was compiled into.", function.sig.ident)
}

/// The function, and a companion with these items, which is hidden if it has no documentation.
pub fn beside(
    function: &ItemFn,
    krate: &TokenStream,
    types: &[NamedType],
    items: TokenStream,
    documentation: Option<String>,
) -> TokenStream {
    let confirmations = types.iter().map(confirm);
    // Naming a deprecated function would warn, so the hidden items get a copy of their own.
    let is_deprecated = function.attrs.iter().any(|attr| attr.path().is_ident("deprecated"));
    let copy = is_deprecated.then(|| {
        elementary::redirect(
            &ItemFn { attrs: Vec::new(), vis: Visibility::Inherited, ..function.clone() },
            krate,
        )
    });
    let items = quote!(use #krate as __kernels; #copy #(#confirmations)* #items);
    let (companion, function) =
        (companion(function, items, documentation), elementary::redirect(function, krate));
    quote!(#function #companion)
}

/// The function with a body that raises no error, whatever its signature.
pub fn without_body(mut function: ItemFn) -> ItemFn {
    function.block = parse_quote!({ loop {} });
    for input in &mut function.sig.inputs {
        if let FnArg::Typed(typed) = input {
            typed.pat = parse_quote!(_);
        }
    }
    function
}

/// What stands in for an expansion that failed. Each of `members` has the error in its type,
/// which rustc reports once and then lets any use of the member pass.
pub fn failure(function: ItemFn, error: &Error, members: &[&str]) -> TokenStream {
    let function = without_body(function);
    let (name, error) = (generated(function.sig.ident.to_token_stream()), error.to_compile_error());
    if function.sig.receiver().is_some() {
        // An `impl` block has no room for the companion.
        return quote!(#function #error);
    }
    let members =
        ["TABLE", "ASSEMBLY"].iter().chain(members).map(|member| format_ident!("{member}"));
    // In a type's own place the error would expand to `()`; as an array's length it taints it.
    let items = quote!(impl #name { #(pub const #members: [(); #error] = loop {};)* });
    let companion = companion(&function, items, Some(documentation(&function)));
    quote!(#function #companion)
}

/// The function's `cfg` attributes, for other items. An inner one becomes an outer one.
pub fn conditions(function: &ItemFn) -> Vec<Attribute> {
    let cfgs = function.attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
    cfgs.map(|attr| Attribute { style: AttrStyle::Outer, ..attr.clone() }).collect_vec()
}

fn companion(function: &ItemFn, items: TokenStream, documentation: Option<String>) -> TokenStream {
    let (visibility, name) = (&function.vis, &function.sig.ident);
    let head = generated(quote!(#visibility struct #name));
    let cfgs = conditions(function);
    let hides = |attr: &Attribute| {
        attr.path().is_ident("doc") && attr.parse_args::<Ident>().is_ok_and(|it| it == "hidden")
    };
    let documentation = documentation.filter(|_| !function.attrs.iter().any(hides));
    let doc = documentation.map_or(quote!(doc(hidden)), |text| quote!(doc = #text));
    let allowed = allowed(function);
    quote! {
        #(#cfgs)*
        #[#doc]
        #[derive(::core::fmt::Debug, ::core::clone::Clone, ::core::marker::Copy)]
        // Only to quiet a lint: nobody has a use for a value of it.
        #[cfg_attr(clippy, non_exhaustive)]
        #head {}

        #(#cfgs)*
        #(#[allow #allowed])*
        const _: () = { #items };
    }
}

/// The lists of lints that the user allows anywhere in the function. They must cover the copies of
/// its constant expressions too.
fn allowed(function: &ItemFn) -> Vec<Group> {
    let (mut lists, mut streams) = (Vec::new(), vec![(false, function.to_token_stream())]);
    while let Some((is_attribute, stream)) = streams.pop() {
        let tokens = stream.into_iter().collect_vec();
        if let (true, [TokenTree::Ident(level), TokenTree::Group(list)]) =
            (is_attribute, &tokens[..])
            && (level == "allow" || level == "expect")
        {
            lists.push(list.clone());
        }
        for token in tokens {
            if let TokenTree::Group(group) = token {
                streams.push((group.delimiter() == Delimiter::Bracket, group.stream()));
            }
        }
    }
    lists
}

/// The user's `tokens` as this macro's own. An error still points at them, but a lint does not.
pub fn generated(tokens: TokenStream) -> TokenStream {
    let mark = |mut token: TokenTree| {
        let span = Span::call_site().located_at(token.span());
        match &mut token {
            // `$crate` finds its crate through its span.
            TokenTree::Ident(name) if name == "$crate" => {}
            TokenTree::Ident(name) => *name = respanned(name, span),
            other => other.set_span(span),
        }
        token
    };
    tokens.into_iter().map(mark).collect()
}

/// A span of this macro's is of its edition, which reserves a name that the user's may not.
fn respanned(name: &Ident, span: Span) -> Ident {
    let mut name = if name == "gen" { Ident::new_raw("gen", span) } else { name.clone() };
    name.set_span(span);
    name
}

/// The user's names, for the parameters of a generated function.
pub fn parameter_names<'a>(names: impl IntoIterator<Item = &'a Option<Ident>>) -> Vec<Ident> {
    let mut distinct: Vec<Ident> = Vec::new();
    for (at, name) in names.into_iter().enumerate() {
        // `macro_rules!` can give two parameters one name, which only their spans told apart.
        let name = name.as_ref().map(|name| respanned(name, Span::call_site()));
        let name = name.filter(|name| !distinct.contains(name));
        distinct.push(name.unwrap_or_else(|| format_ident!("__parameter{at}")));
    }
    distinct
}

/// Has rustc confirm that a name means the type that it seems to. It goes by the type's values, so
/// the `f16` of another version of `half` will do.
fn confirm(NamedType { tokens, ty }: &NamedType) -> TokenStream {
    let (span, meant) = (Span::call_site().located_at(tokens.span()), type_path(*ty));
    let holds = match ty {
        Ty::Bool => quote_spanned!(span=> { let is_bool: #tokens = true; is_bool }),
        Ty::F16 | Ty::Bf16 => {
            quote_spanned!(span=> <#tokens>::MANTISSA_DIGITS == #meant::MANTISSA_DIGITS)
        }
        _ => {
            let double = type_path(Ty::F64);
            quote_spanned!(span=> (<#tokens>::MAX as #double).to_bits() == (#meant::MAX as #double).to_bits())
        }
    };
    let message = format!(
        "`{ty}` is an alias of another type here, and a macro cannot see through aliases; \
         write that type's own name"
    );
    quote_spanned!(span=> const _: () = ::core::assert!(#holds, #message);)
}
