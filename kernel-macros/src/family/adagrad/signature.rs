//! Checks that a function is the update of one row, and reads it into a [`Rule`].

use syn::{Error, Expr, Ident, ItemFn, PatType, Result, ReturnType, Type};

use super::Adagrad;
use crate::family::Attributes;
use crate::front::attr::integer;
use crate::front::signature::{is_named, parameters, passing, scalar_type};
use crate::front::{self, Dialect, Param, Passing};
use crate::graph::{Op, Ty};
use crate::schedule::rows::SLOTS;
use crate::schedule::rule::{Extent, Operand, Role, Rule};

const EXAMPLE: &str = "fn sgd(w: &mut Row, g: Row, lr: f32) {\n    *w -= lr * g;\n}";
const MAX_PARAMETERS: usize = SLOTS / 2;
// Unrolling a wider row gains nothing, and prefetching further evicts what it fetched.
const MAX_BLOCK_SIZE: usize = 1024;
const MAX_PREFETCH: usize = 1024;

pub fn read(function: &ItemFn, given: &Attributes) -> Result<Adagrad> {
    let block_sizes = block_sizes(given.uses[0].expr("block_size")?)?;
    let prefetch = given.uses[0].integer("prefetch", 0..=MAX_PREFETCH)?.map(|rows| rows.value);
    let signature = &function.sig;
    let (names, typed): (Vec<_>, Vec<&PatType>) = parameters(signature)?.into_iter().unzip();
    if let Some(extra) = typed.get(MAX_PARAMETERS) {
        let message = format!("a rule takes at most {MAX_PARAMETERS} parameters");
        return Err(Error::new_spanned(extra, message));
    }
    if let ReturnType::Type(..) = &signature.output {
        let message = "a rule returns nothing; assign to a `&mut` parameter instead";
        return Err(Error::new_spanned(&signature.output, message));
    }
    let operands = typed.iter().map(|typed| operand(&typed.ty)).collect::<Result<Vec<_>>>()?;
    if !operands.iter().any(|operand| operand.is_mutable) {
        let message = format!("a rule needs a table to update, as `w` is in:\n{EXAMPLE}");
        return Err(Error::new(signature.paren_token.span.join(), message));
    }

    let params: Vec<Param> = names.iter().zip(&operands).map(param).collect();
    let body = front::parse(&params, &[], &function.block, (Dialect::Rows, &given.helpers))?;
    let changes = |&(at, value): &(usize, _)| {
        operands[at].is_mutable && body.graph[value].op != Op::Input(at)
    };
    let writes: Vec<_> = body.finals.iter().copied().enumerate().filter(changes).collect();
    if writes.is_empty() {
        let message = format!("this rule writes nothing; assign to a table, as in:\n{EXAMPLE}");
        return Err(Error::new_spanned(&function.block, message));
    }

    let rule = Rule { graph: body.graph, operands, writes, fast_math: given.fast_math };
    check_rows(&rule, &typed)?;
    let (parameter_names, names, may_panic) = (names, body.names, body.may_panic);
    Ok(Adagrad { rule, parameter_names, names, may_panic, block_sizes, prefetch })
}

/// `block_size = 64` or `block_size = [64, 128]`.
fn block_sizes(argument: Option<&Expr>) -> Result<Vec<usize>> {
    let listed: Vec<&Expr> = match argument {
        Some(Expr::Array(list)) => list.elems.iter().collect(),
        one_or_none => one_or_none.into_iter().collect(),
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

fn operand(ty: &Type) -> Result<Operand> {
    let (passing, referent) = passing(ty);
    let (is_reference, is_mutable) = (passing != Passing::Value, passing == Passing::Mutable);
    let (role, element) = match (scalar_type(referent), is_reference) {
        (_, true) if is_named(referent, "Row") => (Role::Table, Ty::F32),
        (_, false) if is_named(referent, "Row") => (Role::Batch, Ty::F32),
        (Ok(float @ (Ty::F32 | Ty::F64)), true) => (Role::Entry, float),
        (Ok(float @ (Ty::F32 | Ty::F64)), false) => (Role::Hyperparameter, float),
        _ => {
            let message = "write one of these by name: `&mut Row` or `&Row` for a table's row, \
                           `&mut f32` or `&f32` for a per-row entry, `Row` for the batch's row, \
                           `f32` for a hyperparameter; `f64` may replace `f32`";
            return Err(Error::new_spanned(ty, message));
        }
    };
    Ok(Operand { role, ty: element, is_mutable })
}

fn param((name, operand): (&Option<Ident>, &Operand)) -> Param {
    let passing = match operand.role {
        _ if operand.is_mutable => Passing::Mutable,
        Role::Table | Role::Entry => Passing::Shared,
        Role::Batch | Role::Hyperparameter => Passing::Value,
    };
    Param { name: name.clone(), ty: operand.ty, passing }
}

/// The front end types a row as its elements. rustc tells the two apart, but only after the
/// schedule has met whatever it could not lay out.
fn check_rows(rule: &Rule, typed: &[&PatType]) -> Result<()> {
    let extents = rule.extents();
    for &(at, value) in &rule.writes {
        let is_wide = |id: &crate::graph::Id| {
            let node = &rule.graph[*id];
            extents[id.0] == Extent::Element
                && node.args.iter().chain([id]).any(|&part| rule.graph[part].ty.bytes() == 8)
        };
        let message = if rule.graph.reachable(&[value]).iter().any(is_wide) {
            "this is computed from a row that was converted, but rows hold only `f32`"
        } else if rule.operands[at].role == Role::Entry && extents[value.0] == Extent::Element {
            "this is one number, but is assigned a row; take the row's `sum()` or `mean()`"
        } else {
            continue;
        };
        return Err(Error::new_spanned(typed[at], message));
    }
    Ok(())
}
