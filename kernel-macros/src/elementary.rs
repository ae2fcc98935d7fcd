//! Gives plain Rust the compiler's `exp`, `ln`, `tanh` and `erf`, so that an annotated function
//! returns the same bits as its variants whatever the platform's C library does.

use proc_macro2::{Delimiter, Group, Ident, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote};
use syn::parse::{ParseStream, Parser};
use syn::{Error, ItemFn, Result, Token};

use crate::graph::elementary::Elementary;
use crate::graph::rust::{Renderer, input};
use crate::graph::{Graph, Op, Ty};

const FUNCTIONS: [(&str, Elementary); 4] = [
    ("exp", Elementary::Exp),
    ("ln", Elementary::Ln),
    ("tanh", Elementary::Tanh),
    ("erf", Elementary::Erf),
];

fn named(name: &Ident) -> Option<Elementary> {
    FUNCTIONS.into_iter().find(|(known, _)| name == known).map(|(_, function)| function)
}

/// `f32::exp(x)`, as a block of scalar arithmetic on the variable `x`.
pub fn inline(call: TokenStream) -> Result<TokenStream> {
    let parts = |input: ParseStream| {
        let (ty, _, name): (Ident, Token![::], Ident) =
            (input.parse()?, input.parse()?, input.parse()?);
        Ok((ty, name, input.parse::<Group>()?.stream()))
    };
    let (ty, name, argument) = parts.parse2(call.clone())?;
    let ty = [Ty::F32, Ty::F64].into_iter().find(|float| ty == float.name());
    let (ty, function) =
        ty.zip(named(&name)).ok_or_else(|| Error::new_spanned(call, "write `f32::exp(x)`"))?;

    let mut graph = Graph::default();
    let x = graph.add(Op::Input(0), ty, &[]);
    let result = graph.elementary(function, x);
    let block = Renderer { graph: &graph, named: &[], fast_math: false }.block(result);
    let x = input(0);
    Ok(quote!({ let #x = #argument; #block }))
}

/// The function as it stays in the user's crate: these calls go to `kernels::math`.
pub fn redirect(function: &ItemFn, krate: &TokenStream) -> TokenStream {
    let ItemFn { attrs, vis, sig, block } = function;
    let statements = block.stmts.iter().map(ToTokens::to_token_stream).collect();
    let mut found = false;
    let statements = rename_calls(statements, &mut found);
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
    let mut tokens: Vec<TokenTree> = tokens.into_iter().collect();
    for at in 0..tokens.len() {
        let is_member =
            at > 0 && matches!(&tokens[at - 1], TokenTree::Punct(p) if ".:".contains(p.as_char()));
        let is_called = matches!(tokens.get(at + 1),
            Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Parenthesis);
        match &mut tokens[at] {
            TokenTree::Ident(name) if is_member && is_called && named(name).is_some() => {
                (*name, *found) = (format_ident!("__{name}", span = name.span()), true);
            }
            TokenTree::Group(group) => {
                let span = group.span();
                *group = Group::new(group.delimiter(), rename_calls(group.stream(), found));
                group.set_span(span);
            }
            _ => {}
        }
    }
    tokens.into_iter().collect()
}
