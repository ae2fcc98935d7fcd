//! The front end that every attribute shares: from a function's tokens to its typed graph.
//!
//! [`body`] turns syntax into [`term`]s whose types may still be open, [`infer`] closes them,
//! and [`typed`] checks each operation against its type and builds the graph.

pub mod attr;
mod body;
pub mod groups;
pub mod helper;
mod infer;
pub mod markers;
pub mod nesting;
mod operations;
pub mod signature;
mod syntax;
mod term;
#[cfg(test)]
mod tests;
mod typed;
mod untyped;

use std::collections::HashMap;

use proc_macro2::TokenStream;
use syn::{Block, Expr, Ident};

pub use self::helper::Helpers;
use crate::graph::elementary::Elementary;
use crate::graph::lists::Collect;
use crate::graph::{Graph, Id, Ty};

/// A parameter, as the body sees it.
pub struct Param {
    /// `None` for `_`.
    pub name: Option<Ident>,
    pub ty: Ty,
    pub passing: Passing,
    /// Whether it is a `Row` or a `Mask`, of which `ty` is the element.
    pub is_row: bool,
}

impl Param {
    pub fn number(name: Option<Ident>, ty: Ty) -> Self {
        Self { name, ty, passing: Passing::Value, is_row: false }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passing {
    Value,
    /// Read through `*name`.
    Shared,
    /// Read and written through `*name`.
    Mutable,
}

/// Which methods a body may call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Scalars,
    /// Also those of `Row`, which the graph types as its elements.
    Rows,
}

/// A constant expression, left for rustc to evaluate.
#[derive(Clone)]
pub struct NamedConstant {
    pub expr: Expr,
    pub ty: Ty,
}

/// A type that the body names. A macro cannot see through an alias, so rustc must confirm it.
pub struct NamedType {
    pub tokens: TokenStream,
    pub ty: Ty,
}

/// What a body names that only rustc can resolve.
pub struct Names {
    pub constants: Vec<NamedConstant>,
    /// Those that bear on what the function computes.
    pub types: Vec<NamedType>,
}

pub struct Function {
    pub graph: Graph,
    pub names: Names,
    /// The value returned, if there is one, or the parts of a tuple.
    pub results: Vec<Id>,
    /// Each parameter's value when the body ends.
    pub finals: Vec<Id>,
    /// Whether the function as written can panic where its variants wrap or select.
    pub may_panic: bool,
    pub operations: usize,
    /// Where each of the named constants is, by its text and its type.
    constant_indices: HashMap<(String, Ty), usize>,
}

pub fn parse(
    params: &[Param],
    returns: &[Ty],
    block: &Block,
    language: (Dialect, &Helpers),
) -> syn::Result<Function> {
    typed::build(body::read(params, returns, block, language)?)
}

/// Whether a method is one that `kernels::math` has, since std's may differ in the last places.
pub fn is_elementary(name: &Ident) -> bool {
    use term::Call::{Elementary, Powf, Powi};
    term::METHODS.iter().any(|it| name == it.0 && matches!(it.1, Elementary(_) | Powi | Powf))
}

/// The function of this name, if it is one of those that take one float.
pub fn elementary(name: &Ident) -> Option<Elementary> {
    term::METHODS.iter().find_map(|it| match it.1 {
        term::Call::Elementary(function) if name == it.0 => Some(function),
        _ => None,
    })
}

/// The candidate that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let distances = candidates.into_iter().map(|c| (strsim::damerau_levenshtein(&word, c), c));
    let (distance, candidate) = distances.min_by_key(|&(distance, _)| distance)?;
    (distance <= word.len().div_ceil(3)).then_some(candidate)
}

/// "`a`, `b` or `c`".
pub fn one_of<'a>(choices: impl IntoIterator<Item = &'a str>) -> String {
    let mut quoted = choices.into_iter().map(|choice| format!("`{choice}`")).collect_vec();
    let last = quoted.pop().unwrap_or_default();
    if quoted.is_empty() { last } else { format!("{} or {last}", quoted.join(", ")) }
}
