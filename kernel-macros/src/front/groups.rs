//! Keeps the precedence of expressions that `macro_rules!` has substituted.
//!
//! They arrive in invisible groups, which rustc ignores in a procedural macro's output: `2 * $x`
//! would come back as `2 * 1 + 1`.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use syn::Expr;

/// `tokens`, with parentheses for each invisible group whose loss could change its meaning.
pub fn parenthesize(tokens: TokenStream) -> TokenStream {
    let visit = |token| {
        let TokenTree::Group(group) = token else { return token };
        let inner = parenthesize(group.stream());
        let delimiter = match group.delimiter() {
            Delimiter::None if has_operator(inner.clone()) => Delimiter::Parenthesis,
            delimiter => delimiter,
        };
        let mut visible = Group::new(delimiter, inner);
        visible.set_span(group.span());
        visible.into()
    };
    tokens.into_iter().map(visit).collect()
}

fn has_operator(tokens: TokenStream) -> bool {
    let expr = syn::parse2(tokens);
    matches!(expr, Ok(Expr::Binary(_) | Expr::Unary(_) | Expr::Cast(_) | Expr::If(_)))
}

/// For an expression that is to stand alone, where rustc would warn of them.
pub fn without_parentheses(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => without_parentheses(&inner.expr),
        Expr::Group(inner) => without_parentheses(&inner.expr),
        _ => expr,
    }
}
