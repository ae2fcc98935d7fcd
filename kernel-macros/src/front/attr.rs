//! The `key = value` arguments of an attribute.

use std::ops::RangeInclusive;

use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, Ident, Lit, LitStr, Path, Result, Token};

use super::groups::parenthesize;
use super::{closest, one_of};
use crate::graph::lists::Collect;
use crate::target::{Isa, IsaChoice};

/// A value, with the tokens that an error about it should point at.
#[derive(Clone)]
pub struct Spanned<T> {
    pub value: T,
    pub tokens: Expr,
}

pub struct Arguments(Vec<(Ident, Option<Expr>)>);

impl Arguments {
    /// Parses the arguments, and refuses any that is repeated or not among `keys`.
    pub fn parse(tokens: TokenStream, keys: &[&str]) -> Result<Self> {
        let argument = |input: ParseStream| {
            let key = Ident::parse_any(input).map_err(|_| input.error("write `key = value`"))?;
            let value = input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?;
            Ok((key, value))
        };
        let list =
            |input: ParseStream| Punctuated::<_, Token![,]>::parse_terminated_with(input, argument);
        let arguments = list.parse2(parenthesize(tokens))?.into_iter().collect_vec();
        for (position, (key, _)) in arguments.iter().enumerate() {
            if !keys.iter().any(|known| key == known) {
                return Err(Error::new_spanned(key, unknown("argument", &key.to_string(), keys)));
            }
            if arguments[..position].iter().any(|(earlier, _)| earlier == key) {
                return Err(Error::new_spanned(key, format!("`{key}` is given twice; remove one")));
            }
        }
        Ok(Self(arguments))
    }

    pub fn key(&self, name: &str) -> Option<&Ident> {
        self.0.iter().map(|(key, _)| key).find(|key| *key == name)
    }

    pub fn flag(&self, name: &str) -> Result<bool> {
        match self.0.iter().find(|(key, _)| key == name) {
            Some((_, Some(value))) => {
                Err(Error::new_spanned(value, format!("`{name}` takes no value; write it alone")))
            }
            found => Ok(found.is_some()),
        }
    }

    pub fn expr(&self, name: &str) -> Result<Option<&Expr>> {
        match self.0.iter().find(|(key, _)| key == name) {
            Some((key, None)) => Err(Error::new_spanned(key, format!("write `{name} = ...`"))),
            Some((_, Some(value))) => Ok(Some(ungroup(value))),
            None => Ok(None),
        }
    }

    pub fn integer(
        &self,
        name: &str,
        range: RangeInclusive<usize>,
    ) -> Result<Option<Spanned<usize>>> {
        self.expr(name)?.map(|expr| integer(name, expr, &range)).transpose()
    }

    /// Whether `isa` names `ptx`, or the flag `cuda` is given in a build with that feature.
    pub fn wants_ptx(&self) -> Result<bool> {
        let is_named = self.isa()?.is_some_and(|choice| choice.value.named().contains(&Isa::Ptx));
        Ok(self.flag("cuda")? && cfg!(feature = "cuda") || is_named)
    }

    /// `crate = path`, with or without quotes: where the `kernels` crate is.
    pub fn krate(&self) -> Result<Option<Path>> {
        let Some(expr) = self.expr("crate")? else { return Ok(None) };
        let path = match expr {
            Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => {
                text.parse_with(Path::parse_mod_style).ok()
            }
            Expr::Path(syn::ExprPath { qself: None, path, .. }) => Some(path.clone()),
            _ => None,
        };
        let is_module = |path: &Path| path.segments.iter().all(|it| it.arguments.is_none());
        let message = "write the path that re-exports `kernels`, as in `crate = facade::kernels`";
        path.filter(is_module).map(Some).ok_or_else(|| Error::new_spanned(expr, message))
    }

    /// `isa = "x"` or `isa = ["x", "y"]`.
    pub fn isa(&self) -> Result<Option<Spanned<IsaChoice>>> {
        let Some(expr) = self.expr("isa")? else { return Ok(None) };
        let value = match expr {
            Expr::Array(list) if list.elems.is_empty() => {
                return Err(Error::new_spanned(expr, "list an ISA, or leave `isa` out for all"));
            }
            Expr::Array(list) => IsaChoice::Exactly(list.elems.iter().map(isa).try_collect_vec()?),
            _ => IsaChoice::UpTo(isa(expr)?),
        };
        Ok(Some(Spanned { value, tokens: expr.clone() }))
    }
}

/// What `macro_rules!` passes arrives in an invisible group.
fn ungroup(expr: &Expr) -> &Expr {
    if let Expr::Group(group) = expr { ungroup(&group.expr) } else { expr }
}

pub fn integer(name: &str, expr: &Expr, range: &RangeInclusive<usize>) -> Result<Spanned<usize>> {
    let value = match ungroup(expr) {
        Expr::Lit(syn::ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse().ok(),
        _ => None,
    };
    let (least, most) = (range.start(), range.end());
    let message = format!("`{name}` must be an integer literal from {least} to {most}");
    let value = value.filter(|value| range.contains(value));
    Ok(Spanned {
        value: value.ok_or_else(|| Error::new_spanned(expr, message))?,
        tokens: expr.clone(),
    })
}

fn isa(expr: &Expr) -> Result<Isa> {
    let name: LitStr = match ungroup(expr) {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(name), .. }) => name.clone(),
        _ => return Err(Error::new_spanned(expr, "name the ISA in quotes, as in `\"avx2\"`")),
    };
    let found = Isa::ALL.into_iter().find(|isa| isa.name() == name.value());
    found.ok_or_else(|| {
        Error::new_spanned(&name, unknown("ISA", &name.value(), &Isa::ALL.map(Isa::name)))
    })
}

fn unknown(kind: &str, word: &str, known: &[&str]) -> String {
    match closest(word, known.iter().copied()) {
        Some(near) => format!("unknown {kind} `{word}`; did you mean `{near}`?"),
        None => format!("unknown {kind} `{word}`; use {}", one_of(known.iter().copied())),
    }
}
