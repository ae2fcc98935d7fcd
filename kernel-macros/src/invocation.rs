//! One use of an attribute, which may take several expansions to finish.
//!
//! A macro sees only its own tokens, so it gets a helper's by calling the macro that stands beside that
//! helper under the same name. That passes the helper and everything else on to `resume!`, which starts
//! again with one helper more.

use proc_macro2::{Group, Ident, Span, TokenStream};
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{Item, ItemFn, LitStr, Path, Result};

use crate::expand::crate_path;
use crate::family::Attributes;
use crate::front::groups::parenthesize;
use crate::front::{Helpers, nesting};

pub struct Invocation {
    /// An error if they, or the body, nest too deeply.
    pub arguments: Result<TokenStream>,
    pub function: ItemFn,
    pub helpers: Helpers,
}

impl Invocation {
    pub fn new(arguments: TokenStream, function: ItemFn) -> Self {
        Self { arguments: Ok(arguments), function, helpers: Helpers::default() }
    }

    /// Fails with the whole expansion, unless the item is a function.
    pub fn parse(
        arguments: TokenStream,
        mut item: TokenStream,
    ) -> std::result::Result<Self, TokenStream> {
        let mut arguments = nesting::check(&arguments).map(|()| arguments);
        if let Err(error) = nesting::check(&item) {
            item = nesting::without_body(item);
            if nesting::check(&item).is_err() || syn::parse2::<ItemFn>(item.clone()).is_err() {
                return Err(error.into_compile_error());
            }
            arguments = Err(error);
        }
        let item = parenthesize(item);
        match syn::parse2(item.clone()) {
            Ok(Item::Fn(function)) => Ok(Self { arguments, ..Self::new(quote!(), function) }),
            Ok(_) => {
                let error =
                    syn::Error::new_spanned(&item, "this attribute goes on a function with a body");
                Err([error.to_compile_error(), item].into_iter().collect())
            }
            // rustc reports the syntax error itself.
            Err(_) => Err(item),
        }
    }

    /// The call that fetches a helper, if reading the body stopped for want of one.
    pub fn fetch(&self, attribute: &str, given: &Attributes) -> Option<TokenStream> {
        let (wanted, arguments) = (given.helpers.missing.take()?, self.arguments.as_ref().ok()?);
        let (attribute, function) = (Ident::new(attribute, Span::call_site()), &self.function);
        let (paths, texts): (Vec<_>, Vec<_>) = given.helpers.fetched.iter().cloned().unzip();
        let krate = crate_path(given.krate.as_ref());
        Some(quote!(#wanted! {
            [#krate::__private::resume] #attribute (#arguments) { #function } #((#paths) #texts)* (#wanted)
        }))
    }

    /// From what [`Self::fetch`] passed on, with the helper's text after it. Returns the attribute too.
    pub fn resume(tokens: TokenStream) -> Result<(Ident, Self)> {
        let parts = |input: ParseStream| {
            let (attribute, arguments, function): (Ident, Group, Group) =
                (input.parse()?, input.parse()?, input.parse()?);
            let mut call = Self::new(arguments.stream(), syn::parse2(function.stream())?);
            while !input.is_empty() {
                let path: Path = syn::parse2(input.parse::<Group>()?.stream())?;
                call.helpers.fetched.push((path, input.parse::<LitStr>()?.value()));
            }
            Ok((attribute, call))
        };
        parts.parse2(tokens)
    }
}
