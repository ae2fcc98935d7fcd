//! Refuses tokens that nest too deeply to parse, before anything recurses over them.
//!
//! A macro runs on rustc's stack and cannot grow it. So each bracket and operator is charged the
//! share of that stack that it takes, as measured with an unoptimised `syn`. An operator counts
//! because `a + b + c` is as deep a tree as `(a + b) + c`.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use syn::{Error, Result};

use crate::graph::lists::Collect;

const STACK: usize = 23_100;
const BLOCK: usize = 53;
const BRACKET: usize = 32;
const OPERATOR: usize = 10;
const KEYWORD: usize = 8;
const DOT: usize = 6;

pub fn check(tokens: &TokenStream) -> Result<()> {
    let message = "this nests too deeply to compile; give its parts names with `let` or `const`";
    depth(tokens.clone(), STACK).map(drop).map_err(|span| Error::new(span, message))
}

/// A function with an empty body in place of its own.
pub fn without_body(function: TokenStream) -> TokenStream {
    let mut tokens = function.into_iter().collect_vec();
    tokens.pop();
    tokens.push(Group::new(Delimiter::Brace, TokenStream::new()).into());
    tokens.into_iter().collect()
}

/// The cost of the deepest expression in `tokens`, or where it comes to more than `allowance`.
fn depth(tokens: TokenStream, allowance: usize) -> std::result::Result<usize, Span> {
    // The operators of the current expression, and the deepest of its brackets.
    let (mut chain, mut inner, mut deepest) = (0, 0, 0);
    let mut after_operator = false;
    for token in tokens {
        let is_operand = std::mem::take(&mut after_operator);
        match &token {
            TokenTree::Group(group) => {
                let own = if group.delimiter() == Delimiter::Brace { BLOCK } else { BRACKET };
                // The parser is still inside an operator while it reads the right operand.
                let own = own + if is_operand { OPERATOR } else { 0 };
                let left = allowance.checked_sub(chain + own).ok_or(group.span_open())?;
                inner = inner.max(own + depth(group.stream(), left)?);
            }
            TokenTree::Punct(punct) => match punct.as_char() {
                ';' | ',' => (chain, inner) = (0, 0),
                ':' => {}
                '.' => chain += DOT,
                _ => (chain, after_operator) = (chain + OPERATOR, true),
            },
            TokenTree::Ident(word) if word == "if" || word == "as" => chain += KEYWORD,
            _ => {}
        }
        if chain + inner > allowance {
            return Err(token.span());
        }
        deepest = deepest.max(chain + inner);
    }
    Ok(deepest)
}
