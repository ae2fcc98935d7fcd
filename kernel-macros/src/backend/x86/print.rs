//! Intel syntax.

use std::fmt::{self, Formatter};

use crate::backend::Labels;
use crate::ir::Address;
use crate::machine::{Form, Inst, Operand};
use crate::regalloc::Assignment;

pub const QUADS: [&str; 16] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];

pub fn inst(inst: &Inst, assignment: &Assignment, label: Labels, f: &mut Formatter) -> fmt::Result {
    f.write_str(inst.opcode.mnemonic[0])?;
    f.write_str(inst.opcode.mnemonic[1])?;
    let mut separator = " ";
    for operand in &inst.operands {
        // A write mask decorates the operand before it.
        let decorates = matches!(operand, Operand::Reg(_, _, "{k}" | "{k}{z}"));
        f.write_str(if decorates { " " } else { separator })?;
        separator = ", ";
        match *operand {
            Operand::Reg(reg, _, form) => register(assignment.of(reg), form, f),
            Operand::Memory(address, form) => memory(address, form, assignment, f),
            Operand::Imm(value) => write!(f, "{value}"),
            Operand::Label(target) => f.write_str(&label(target)),
        }?;
    }
    Ok(())
}

fn register(number: u8, form: Form, f: &mut Formatter) -> fmt::Result {
    match form {
        "r64" => f.write_str(QUADS[usize::from(number)]),
        "r32" if number < 8 => write!(f, "e{}", &QUADS[usize::from(number)][1..]),
        "r32" => write!(f, "r{number}d"),
        "{k}" => write!(f, "{{k{number}}}"),
        "{k}{z}" => write!(f, "{{k{number}}}{{z}}"),
        prefix => write!(f, "{prefix}{number}"),
    }
}

/// The form is a size, then perhaps a broadcast. A vector's size goes without saying.
fn memory(address: Address, form: Form, assignment: &Assignment, f: &mut Formatter) -> fmt::Result {
    let name = |reg| QUADS[usize::from(assignment.of(reg))];
    let (size, broadcast) = form.split_once(' ').unwrap_or((form, ""));
    if matches!(size, "byte" | "word" | "dword" | "qword") {
        write!(f, "{size} ptr ")?;
    }
    write!(f, "[{}", name(address.base))?;
    match address.index {
        Some((index, 1)) => write!(f, " + {}", name(index))?,
        Some((index, scale)) => write!(f, " + {scale}*{}", name(index))?,
        None => {}
    }
    match address.offset {
        0 => write!(f, "]{broadcast}"),
        offset @ 1.. => write!(f, " + {offset}]{broadcast}"),
        offset => write!(f, " - {}]{broadcast}", -offset),
    }
}
