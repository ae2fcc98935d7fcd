//! What each instruction that only reads and writes registers computes.

use std::cmp::Ordering;

use crate::convert::conversion;
use crate::program::Formula;
use crate::ty::{Kind, Ty};

/// The formula, and the number of its operands.
pub fn formula(opcode: &[&str]) -> Option<(Formula, usize)> {
    let (ty, name) = opcode.split_last()?;
    let ty = Ty::parse(ty)?;
    Some(match name {
        // Global addresses are the same in the generic space.
        ["mov"] | ["cvta", "to", "global"] => {
            (Box::new(move |[x, ..]| Some(ty.integer(x) as u64)), 1)
        }
        ["selp"] => (Box::new(|[x, y, choice]| Some(if choice == 0 { y } else { x })), 3),
        ["setp", relation] => (comparison(relation, ty)?, 2),
        ["cvt", rounding @ .., to] => (conversion(rounding, Ty::parse(to)?, ty)?, 1),
        _ if ty.is_float() => float(name, ty)?,
        _ => integer(name, ty)?,
    })
}

fn comparison(relation: &str, ty: Ty) -> Option<Formula> {
    let (relation, if_unordered) = match relation.strip_suffix('u') {
        Some(relation) if ty.is_float() => (relation, true),
        _ => (relation, relation == "nan"),
    };
    let holds: fn(Ordering) -> bool = match relation {
        "eq" => Ordering::is_eq,
        "ne" => Ordering::is_ne,
        "lt" => Ordering::is_lt,
        "le" => Ordering::is_le,
        "gt" => Ordering::is_gt,
        "ge" => Ordering::is_ge,
        "num" => |_| true,
        "nan" => |_| false,
        _ => return None,
    };
    Some(Box::new(move |[x, y, _]| {
        let order = match ty.kind {
            Kind::Float => ty.float(x).partial_cmp(&ty.float(y)),
            _ => Some(ty.integer(x).cmp(&ty.integer(y))),
        };
        Some(order.map_or(if_unordered, holds).into())
    }))
}

/// Arithmetic with no rounding modifier is refused, since `ptxas` may fuse it.
fn float(name: &[&str], ty: Ty) -> Option<(Formula, usize)> {
    // An `f64` has the digits to round each of these correctly to `f32`, all but `fma`.
    let (exact, arity): (fn([f64; 3]) -> f64, _) = match name {
        ["add", "rn"] => (|[x, y, _]| x + y, 2),
        ["sub", "rn"] => (|[x, y, _]| x - y, 2),
        ["mul", "rn"] => (|[x, y, _]| x * y, 2),
        ["div", "rn"] => (|[x, y, _]| x / y, 2),
        ["sqrt", "rn"] => (|[x, ..]| x.sqrt(), 1),
        ["fma", "rn"] if ty.bits == 64 => (|[x, y, z]| x.mul_add(y, z), 3),
        ["fma", "rn"] => (|[x, y, z]| (x as f32).mul_add(y as f32, z as f32).into(), 3),
        ["min"] => (|[x, y, _]| x.min(y), 2),
        ["max"] => (|[x, y, _]| x.max(y), 2),
        _ => return None,
    };
    Some((Box::new(move |raw| Some(ty.round(exact(raw.map(|x| ty.float(x)))))), arity))
}

fn integer(name: &[&str], ty: Ty) -> Option<(Formula, usize)> {
    /// Of the operands' values and the type's width.
    type Exact = fn([i128; 3], u32) -> Option<i128>;
    let (exact, arity): (Exact, _) = match name {
        ["add"] => (|[x, y, _], _| Some(x + y), 2),
        ["sub"] => (|[x, y, _], _| Some(x - y), 2),
        ["mul", "lo" | "wide"] => (|[x, y, _], _| Some(x.wrapping_mul(y)), 2),
        ["mul", "hi"] => (|[x, y, _], bits| Some(x.wrapping_mul(y) >> bits), 2),
        ["mad", "lo"] => (|[x, y, z], _| Some(x.wrapping_mul(y).wrapping_add(z)), 3),
        ["div"] => (|[x, y, _], _| x.checked_div(y), 2),
        ["rem"] => (|[x, y, _], _| x.checked_rem(y), 2),
        ["min"] => (|[x, y, _], _| Some(x.min(y)), 2),
        ["max"] => (|[x, y, _], _| Some(x.max(y)), 2),
        ["neg"] => (|[x, ..], _| Some(-x), 1),
        ["abs"] => (|[x, ..], _| Some(x.abs()), 1),
        ["and"] => (|[x, y, _], _| Some(x & y), 2),
        ["or"] => (|[x, y, _], _| Some(x | y), 2),
        ["xor"] => (|[x, y, _], _| Some(x ^ y), 2),
        ["not"] => (|[x, ..], _| Some(!x), 1),
        ["popc"] => (|[x, ..], _| Some(x.count_ones().into()), 1),
        // Amounts are clamped to the width, not masked.
        ["shl"] => (|[x, y, _], bits| Some(x << bits.min(y as u32)), 2),
        ["shr"] => (|[x, y, _], bits| Some(x >> bits.min(y as u32)), 2),
        ["bfe"] => return Some((field(ty), 3)),
        _ => return None,
    };
    let formula = move |raw: [u64; 3]| Some(exact(raw.map(|x| ty.integer(x)), ty.bits)? as u64);
    Some((Box::new(formula), arity))
}

/// `bfe`, of a field that lies inside the operand.
fn field(ty: Ty) -> Formula {
    Box::new(move |[x, start, length]| {
        let fits = length > 0 && start + length <= ty.bits.into();
        fits.then(|| Ty { bits: length as u32, ..ty }.integer(x >> start) as u64)
    })
}
