//! How operands are spelled, and the printer.
//!
//! A register's form is its text, with `_` for its number. A form that ends in `[` takes the
//! next operand as its lane. An address's form names the access, which decides its encodings.

use std::fmt::{self, Formatter};

use crate::backend::Labels;
use crate::ir::Address;
use crate::machine::{Form, Inst, Kind, Operand};
use crate::regalloc::Assignment;

pub const X: Form = "x_";
pub const BYTES: Form = "v_.16b";
/// One lane, as a factor of a dot product.
pub const FOUR_BYTES: Form = "v_.4b[";

/// An address that can only be a register.
pub const BARE: Form = "bare";
pub const PREFETCHED: Form = "prefetched";

fn by_size<const N: usize>(forms: [Form; N], bytes: usize) -> Form {
    forms[bytes.ilog2() as usize]
}

/// The whole register, as lanes of `bytes`.
pub fn whole(bytes: usize) -> Form {
    by_size([BYTES, "v_.8h", "v_.4s", "v_.2d"], bytes)
}

/// The low half of the register, as lanes of `bytes`.
pub fn low_half(bytes: usize) -> Form {
    by_size(["v_.8b", "v_.4h", "v_.2s"], bytes)
}

/// The first `bytes` of the register. Also the form of an address that is read so.
pub fn prefix(bytes: usize) -> Form {
    by_size(["b_", "h_", "s_", "d_", "q_"], bytes)
}

/// The size of an access by [`prefix`].
pub fn prefix_bytes(form: Form) -> Option<usize> {
    b"bhsdq".iter().position(|&letter| form.as_bytes() == [letter, b'_']).map(|power| 1 << power)
}

/// One lane, as a factor.
pub fn element(bytes: usize) -> Form {
    by_size(["v_.b[", "v_.h[", "v_.s[", "v_.d["], bytes)
}

/// One lane, to load or store.
pub fn listed_lane(bytes: usize) -> Form {
    by_size(["{v_.b}[", "{v_.h}[", "{v_.s}[", "{v_.d}["], bytes)
}

/// The whole register, to broadcast into.
pub fn listed_whole(bytes: usize) -> Form {
    by_size(["{v_.16b}", "{v_.8h}", "{v_.4s}", "{v_.2d}"], bytes)
}

/// A scalar register times `scale`.
pub fn scaled(scale: u8) -> Form {
    by_size([X, "x_, lsl #1", "x_, lsl #2", "x_, lsl #3"], scale.into())
}

pub fn print(
    inst: &Inst,
    assignment: &Assignment,
    label: Labels,
    f: &mut Formatter,
) -> fmt::Result {
    f.write_str(inst.opcode.mnemonic[0])?;
    f.write_str(inst.opcode.mnemonic[1])?;
    let mut separator = " ";
    for (at, operand) in inst.operands.iter().enumerate() {
        let is_lane = at > 0
            && matches!(inst.operands[at - 1], Operand::Reg(_, _, form) if form.ends_with('['));
        if !is_lane {
            f.write_str(separator)?;
        }
        separator = ", ";
        match *operand {
            Operand::Reg(reg, _, form) => register(assignment.of(reg), form, f),
            Operand::Memory(address, _) => memory(address, assignment, f),
            Operand::Imm(lane) if is_lane => write!(f, "{lane}]"),
            Operand::Imm(shift) if at == 2 && inst.opcode.kind == Kind::InsertBits => {
                write!(f, "lsl #{shift}")
            }
            Operand::Imm(value) => write!(f, "#{value}"),
            Operand::Label(target) => f.write_str(&label(target)),
        }?;
    }
    Ok(())
}

fn register(number: u8, form: Form, f: &mut Formatter) -> fmt::Result {
    let (before, after) = form.split_at(if form.starts_with('{') { 2 } else { 1 });
    write!(f, "{before}{number}{}", &after[1..])
}

fn memory(address: Address, assignment: &Assignment, f: &mut Formatter) -> fmt::Result {
    write!(f, "[x{}", assignment.of(address.base))?;
    if let Some((index, scale)) = address.index {
        f.write_str(", ")?;
        register(assignment.of(index), scaled(scale), f)?;
    }
    match address.offset {
        0 => f.write_str("]"),
        offset => write!(f, ", #{offset}]"),
    }
}
