//! Checks that a function is the update of one row, and reads it into a [`Rule`].

use syn::{Attribute, Error, Expr, ItemFn, PatType, Result};

use super::Adagrad;
use crate::family::Attributes;
use crate::family::rows::{Body, Declared};
use crate::front::attr::integer;
use crate::front::signature::{is_named, passing, scalar_type};
use crate::front::{Passing, markers};
use crate::graph::Ty;
use crate::graph::lists::Collect;
use crate::schedule::rows::indexed::SLOTS;
use crate::schedule::rows::rule::Role;

const EXAMPLE: &str = "fn sgd(w: &mut Row, g: Row, lr: f32) {\n    *w -= lr * g;\n}";
const MAX_PARAMETERS: usize = SLOTS / 2;
// Unrolling a wider row gains nothing, and prefetching further evicts what it fetched.
const MAX_BLOCK_SIZE: usize = 1024;
const MAX_PREFETCH: usize = 1024;

pub fn read(function: &ItemFn, markers: &[Vec<Attribute>], given: &Attributes) -> Result<Adagrad> {
    let block_sizes = block_sizes(given.uses[0].expr("block_size")?)?;
    let prefetch = given.uses[0].integer("prefetch", 0..=MAX_PREFETCH)?.map(|rows| rows.value);
    let declared = Declared::all(function, markers, MAX_PARAMETERS, classify)?;
    let body = Body::read(function, declared, given, EXAMPLE)?;
    let stochastic = body.rule.with_stochastic_rounding();
    if stochastic.as_ref().unwrap_or(&body.rule).operands.len() > SLOTS {
        let message =
            format!("a rule may read at most {SLOTS} parameters and swapped copies of them");
        return Err(Error::new_spanned(&function.sig.inputs, message));
    }
    Ok(Adagrad { body, stochastic, block_sizes, prefetch })
}

/// `block_size = 64` or `block_size = [64, 128]`.
fn block_sizes(argument: Option<&Expr>) -> Result<Vec<usize>> {
    let listed: Vec<&Expr> = match argument {
        Some(Expr::Array(list)) => list.elems.iter().collect_vec(),
        one_or_none => one_or_none.into_iter().collect_vec(),
    };
    let mut sizes = Vec::new();
    for expr in listed {
        let size = integer("block_size", expr, &(1..=MAX_BLOCK_SIZE))?.value;
        if sizes.contains(&size) {
            return Err(Error::new_spanned(expr, format!("{size} is listed twice; remove one")));
        }
        sizes.push(size);
    }
    Ok(sizes)
}

fn classify(typed: &PatType, marked: &[Attribute]) -> Result<(Role, Ty)> {
    markers::kind::<()>(marked, &[], &["stored"])?;
    let (passing, referent) = passing(&typed.ty);
    Ok(match (scalar_type(referent), passing != Passing::Value) {
        (_, true) if is_named(referent, "Row") => (Role::Table, Ty::F32),
        (_, false) if is_named(referent, "Row") => (Role::Batch, Ty::F32),
        (Ok(ty), true) if ty != Ty::Bool => (Role::Entry, ty),
        (Ok(ty), false) => (Role::Scalar, ty),
        _ => {
            let message = "write one of these by name: `&mut Row` or `&Row` for a table's row, \
                           `&mut f32` or `&f32` for a per-row entry, `Row` for the batch's row, \
                           `f32` for a hyperparameter; any number may replace `f32`, and a hyperparameter may be `bool`";
            return Err(Error::new_spanned(&typed.ty, message));
        }
    })
}
