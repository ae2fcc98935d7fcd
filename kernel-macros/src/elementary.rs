//! Gives plain Rust the compiler's `exp`, `ln` and their kin, so that an annotated function returns the
//! same bits as its variants whatever the platform's C library does.

use proc_macro2::{Delimiter, Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::parse::{ParseStream, Parser};
use syn::{Error, ItemFn, Result, Token};

use crate::front;
use crate::graph::lists::{Collect, MapEach};
use crate::graph::rust::{Renderer, input};
use crate::graph::{Graph, Op, Ty};

/// `f32::exp(x)`, as a block of scalar arithmetic on the variable `x`. For the few arguments that the
/// shortest formula does not cover, it calls a cold `rarely`, which must be in scope, and returns early.
pub fn inline(call: TokenStream) -> Result<TokenStream> {
    let parts = |input: ParseStream| {
        let (ty, _, name, list): (Ident, Token![::], Ident, Group) =
            (input.parse()?, input.parse()?, input.parse()?, input.parse()?);
        Ok((ty, name, list.stream().into_iter().step_by(2).collect_vec()))
    };
    let (ty, name, variables) = parts.parse2(call.clone())?;
    let ty = Ty::named(&ty.to_string())
        .ok_or_else(|| Error::new_spanned(call, "write `f32::exp(x)`"))?;

    let (mut graph, function) = (Graph::default(), front::elementary(&name));
    let args = (0..variables.len()).map(|at| graph.add(Op::Input(at), ty, &[])).collect_vec();
    let general = match function {
        Some(function) => graph.elementary(function, args[0]),
        None => graph.powf(args[0], args[1]),
    };
    let (conditions, shortcut) = graph.shortcut(function, &args);
    let renderer = Renderer { graph: &graph, named: &[], fast_math: false };
    let [general, shortcut] = [general, shortcut].map_each(|root| renderer.block(root));
    let (names, conditions) =
        ((0..args.len()).map(input), conditions.iter().map(|&it| renderer.block(it)));
    Ok(quote!({
        #(let #names = #variables;)*
        if !(true #(&& #conditions)*) {
            rarely();
            return #general;
        }
        #shortcut
    }))
}

/// The function as it stays in the user's crate: these calls go to `kernels::math`.
pub fn redirect(function: &ItemFn, krate: &TokenStream) -> TokenStream {
    let ItemFn { attrs, vis, sig, block } = function;
    let (statements, mut found) = (&block.stmts, false);
    let statements = rename_calls(quote!(#(#statements)*), &mut found);
    if !found {
        return function.to_token_stream();
    }
    let (outer, inner): (Vec<_>, Vec<_>) =
        attrs.iter().partition(|attr| matches!(attr.style, syn::AttrStyle::Outer));
    let mut tokens = quote!(#(#outer)* #vis #sig);
    block.brace_token.surround(&mut tokens, |body| {
        body.extend(quote!(#(#inner)* use #krate::math::Real as _; #statements));
    });
    tokens
}

/// An inherent method always wins over a trait's, so the calls need other names.
fn rename_calls(tokens: TokenStream, found: &mut bool) -> TokenStream {
    let mut tokens = tokens.into_iter().collect_vec();
    for at in 0..tokens.len() {
        // A free function of the same name may be a helper, and keeps it.
        let is_member = match &tokens[..at] {
            [.., TokenTree::Punct(dot)] if dot.as_char() == '.' => true,
            [before @ .., TokenTree::Punct(_), TokenTree::Punct(colon)]
                if colon.as_char() == ':' =>
            {
                let owner = before.iter().rev().map(ToString::to_string).find(|it| it != ">");
                owner.is_some_and(|it| Ty::named(&it).is_some())
            }
            _ => false,
        };
        let is_called = matches!(tokens.get(at + 1),
            Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Parenthesis);
        let is_const_block =
            matches!(&tokens[..at], [.., TokenTree::Ident(word)] if word == "const");
        match &mut tokens[at] {
            TokenTree::Ident(name) if is_member && is_called && front::is_elementary(name) => {
                (*name, *found) = (format_ident!("__{name}", span = name.span()), true);
            }
            TokenTree::Group(group) if !is_const_block => {
                let span = group.span();
                *group = Group::new(group.delimiter(), rename_calls(group.stream(), found));
                group.set_span(span);
            }
            _ => {}
        }
    }
    tokens.into_iter().collect()
}
