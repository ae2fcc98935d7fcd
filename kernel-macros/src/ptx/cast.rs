//! Rust's `as` and the half floats' conversions, in PTX.

use super::reg::{Class, Reg, word};
use super::scalar::compare;
use crate::graph::{Comparison, Ty};

/// The type suffix of arithmetic on the register that holds a `ty`, which is not a half float.
pub fn suffix(ty: Ty) -> String {
    let kind = match ty {
        _ if ty.is_float() => 'f',
        _ if ty.is_signed() => 's',
        _ => 'u',
    };
    format!("{kind}{}", word(ty).bits())
}

/// Extends the low bits of `value` as [`Class::of`] requires.
pub fn normalize(value: Reg<'_>, ty: Ty) -> Reg<'_> {
    match ty {
        _ if ty == Ty::Bool || ty.bytes() >= 4 => value,
        _ if ty.is_signed() => value.apply("bfe.s32", &[&0, &ty.bits()]),
        _ => value & ty.ones(),
    }
}

pub fn cast(value: Reg<'_>, from: Ty, to: Ty) -> Reg<'_> {
    let code = value.code();
    let convert = |rounding| {
        let opcode = format!("cvt{rounding}.{}.{}", suffix(to), suffix(from));
        code.compute(Class::of(to), &opcode, &[&value])
    };
    match (from, to) {
        _ if from == to => value,
        (Ty::F16, Ty::F32) => code.compute(Class::B32, "cvt.f32.f16", &[&value.resize(Class::B16)]),
        (Ty::F32, Ty::F16) => {
            code.compute(Class::B16, "cvt.rn.f16.f32", &[&value]).resize(Class::B32)
        }
        (Ty::Bf16, Ty::F32) => value << 16,
        (Ty::F32, Ty::Bf16) => to_bf16(value),
        _ if from.is_half() || to.is_half() => cast(cast(value, from, Ty::F32), Ty::F32, to),
        (Ty::F32, Ty::F64) => convert(""),
        _ if to.is_float() => convert(".rn"),
        _ if from.is_float() => {
            // The instruction saturates, but some of its forms turn a NaN into the sign bit.
            let is_number = compare(Comparison::Eq, from, value, value);
            is_number.select(saturate(convert(".rzi"), to), 0)
        }
        _ if Class::of(from) == Class::of(to) => normalize(value, to),
        _ => normalize(convert(""), to),
    }
}

/// Clamps a 32-bit integer of the same signedness as `ty` to its range.
fn saturate(value: Reg<'_>, ty: Ty) -> Reg<'_> {
    let (least, greatest) = ty.range();
    match ty {
        _ if ty.bytes() >= 4 => value,
        _ if ty.is_signed() => value.apply("max.s32", &[&least]).apply("min.s32", &[&greatest]),
        _ => value.min(greatest),
    }
}

/// Rounds to nearest even with integer arithmetic, since `cvt` has no `bf16` before sm_80.
fn to_bf16(value: Reg<'_>) -> Reg<'_> {
    const QUIET_BIT: u32 = 0x40;
    let truncated = value >> 16;
    let rounded = (value + (truncated & 1) + 0x7fff) >> 16;
    compare(Comparison::Eq, Ty::F32, value, value).select(rounded, truncated | QUIET_BIT)
}
