//! What every attribute asks of a function's signature.

use syn::{Error, FnArg, Ident, Pat, PatType, Result, Signature, Type};

use super::{Passing, one_of};
use crate::graph::Ty;
use crate::graph::lists::Collect;

/// The type that `ty` appears to name. The expansion has rustc confirm it.
pub fn scalar_type(ty: &Type) -> Result<Ty> {
    let ty = ungroup(ty);
    let named = match ty {
        Type::Path(path) => path.path.segments.last().and_then(|s| Ty::named(&s.ident.to_string())),
        _ => None,
    };
    named.ok_or_else(|| not_a_number(ty))
}

pub fn ungroup(ty: &Type) -> &Type {
    match ty {
        Type::Group(inner) => ungroup(&inner.elem),
        Type::Paren(inner) => ungroup(&inner.elem),
        _ => ty,
    }
}

pub fn is_named(ty: &Type, name: &str) -> bool {
    let Type::Path(path) = ungroup(ty) else { return false };
    path.path.segments.last().is_some_and(|last| last.ident == name)
}

/// How a parameter of this type is passed, and what it refers to.
pub fn passing(ty: &Type) -> (Passing, &Type) {
    match ungroup(ty) {
        Type::Reference(it) if it.mutability.is_some() => (Passing::Mutable, &it.elem),
        Type::Reference(it) => (Passing::Shared, &it.elem),
        other => (Passing::Value, other),
    }
}

/// The type of an element in memory.
pub fn number_type(ty: &Type) -> Result<Ty> {
    scalar_type(ty)
        .and_then(|found| if found == Ty::Bool { Err(not_a_number(ty)) } else { Ok(found) })
}

fn not_a_number(ty: &Type) -> Error {
    let choices = one_of(Ty::NUMBERS.map(Ty::name));
    let is_primitive =
        ["bool", "char", "usize", "isize", "u128", "i128"].iter().any(|it| is_named(ty, it));
    let may_be_alias = matches!(ty, Type::Path(_)) && !is_primitive;
    let why = if may_be_alias { " by that name: a macro cannot see through aliases" } else { "" };
    Error::new_spanned(ty, format!("write {choices}{why}"))
}

/// The parameters of a plain function, each with its name unless that is `_`.
pub fn parameters(signature: &Signature) -> Result<Vec<(Option<Ident>, &PatType)>> {
    if let Some(keyword) = &signature.asyncness {
        return Err(Error::new_spanned(keyword, "a kernel cannot be `async`; remove this"));
    }
    if let Some(keyword) = &signature.unsafety {
        return Err(Error::new_spanned(keyword, "a kernel is a safe function; remove `unsafe`"));
    }
    if let Some(abi) = &signature.abi {
        return Err(Error::new_spanned(abi, "a kernel is a Rust function; remove this"));
    }
    if !signature.generics.params.is_empty() {
        let message = "a kernel cannot be generic; write one function for each type";
        return Err(Error::new_spanned(&signature.generics, message));
    }
    signature.inputs.iter().map(parameter).try_collect_vec()
}

fn parameter(input: &FnArg) -> Result<(Option<Ident>, &PatType)> {
    let FnArg::Typed(typed) = input else {
        return Err(Error::new_spanned(input, "a kernel is a free function; remove `self`"));
    };
    match &*typed.pat {
        Pat::Ident(name) if name.by_ref.is_none() => Ok((Some(name.ident.clone()), typed)),
        Pat::Wild(_) => Ok((None, typed)),
        pattern => Err(Error::new_spanned(pattern, "give this parameter a plain name")),
    }
}
