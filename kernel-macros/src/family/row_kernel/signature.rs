//! Checks that a function is one of dense rows, and reads it.

use syn::{Attribute, Error, ItemFn, PatType, Result};

use crate::family::Attributes;
use crate::family::rows::{Body, Declared};
use crate::front::signature::{is_named, number_type, passing};
use crate::front::{Passing, markers};
use crate::graph::Ty;
use crate::schedule::rows::rule::Role;
use crate::target::Isa;

const EXAMPLE: &str = "fn center(x: &mut Row) {\n    *x -= x.mean();\n}";
const MAX_PARAMETERS: usize = 32;
const MARKERS: [(&str, Role); 2] = [("per_row", Role::Entry), ("per_col", Role::PerCol)];

pub fn read(function: &ItemFn, markers: &[Vec<Attribute>], given: &Attributes) -> Result<Body> {
    if let Some((_, tokens)) = given.naming(Isa::Ptx) {
        return Err(Error::new_spanned(tokens, "a row kernel runs only on CPUs; leave `ptx` out"));
    }
    let declared = Declared::all(function, markers, MAX_PARAMETERS, classify)?;
    if !declared.iter().any(|it| it.operand.role == Role::Table) {
        let message =
            format!("a row kernel takes the row of at least one matrix, as in:\n{EXAMPLE}");
        return Err(Error::new(function.sig.paren_token.span.join(), message));
    }
    Body::read(function, declared, given, EXAMPLE)
}

fn classify(typed: &PatType, marked: &[Attribute]) -> Result<(Role, Ty)> {
    let (passing, referent) = passing(&typed.ty);
    let is_row = is_named(referent, "Row");
    let ty = if is_row { Ok(Ty::F32) } else { number_type(referent) };
    let ty = ty.map_err(|_| {
        let message = "write one of these by name: `&mut Row` or `Row` for a matrix's row, \
                       `#[per_col] Row` for the same row each time, `&mut f32` or `#[per_row] f32` \
                       for the row's entry, `f32` for a scalar; any number may replace `f32`";
        Error::new_spanned(&typed.ty, message)
    })?;
    let (marker, message) = match markers::kind(marked, &MARKERS, &["stored"])? {
        None if is_row => return Ok((Role::Table, ty)),
        None if passing == Passing::Value => return Ok((Role::Scalar, ty)),
        None => return Ok((Role::Entry, ty)),
        Some((Role::Entry, marker)) if is_row => {
            (marker, "a `Row` is already one for each row; remove this")
        }
        Some((Role::PerCol, marker)) if !is_row => {
            (marker, "a value for each column is a row; write `Row` as its type")
        }
        Some((Role::PerCol, marker)) if passing == Passing::Mutable => {
            (marker, "every row shares this one, so it cannot be written; write `Row` as its type")
        }
        Some((role, _)) => return Ok((role, ty)),
    };
    Err(Error::new_spanned(marker, message))
}
