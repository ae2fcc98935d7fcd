//! What `cvt` computes.

use crate::program::Formula;
use crate::ty::{Kind, Ty};

pub fn conversion(rounding: &[&str], to: Ty, from: Ty) -> Option<Formula> {
    Some(match (rounding, to.is_float(), from.is_float()) {
        ([], false, false) => total(move |x| to.integer(from.integer(x) as u64) as u64),
        (["rn"], true, false) if to.bits == 32 => {
            total(move |x| (from.integer(x) as f32).to_bits().into())
        }
        (["rn"], true, false) if to.bits == 64 => total(move |x| to.round(from.integer(x) as f64)),
        ([], true, true) if to.bits > from.bits => total(move |x| to.round(from.float(x))),
        (["rn"], true, true) if 2 * to.bits == from.bits => total(move |x| to.round(from.float(x))),
        ([mode], true, true) if to == from => {
            let whole = whole_number(mode)?;
            total(move |x| to.round(whole(from.float(x))))
        }
        ([mode], false, true) => {
            let whole = whole_number(mode)?;
            total(move |x| saturate(whole(from.float(x)), to, from))
        }
        _ => return None,
    })
}

fn total(convert: impl Fn(u64) -> u64 + Send + Sync + 'static) -> Formula {
    Box::new(move |[x, ..]| Some(convert(x)))
}

fn whole_number(mode: &str) -> Option<fn(f64) -> f64> {
    Some(match mode {
        "rni" => f64::round_ties_even,
        "rzi" => f64::trunc,
        "rmi" => f64::floor,
        _ => return None,
    })
}

fn saturate(value: f64, to: Ty, from: Ty) -> u64 {
    let top_bit = 1i128 << (to.bits - 1);
    let least = if to.kind == Kind::Signed { -top_bit } else { 0 };
    if value.is_nan() && (from.bits == 64 || to.bits == 64) {
        return top_bit as u64;
    }
    (value as i128).clamp(least, least + 2 * top_bit - 1) as u64
}
