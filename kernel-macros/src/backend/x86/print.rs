//! Intel syntax.

use std::fmt::Write;

use crate::backend::Labels;
use crate::ir::Address;
use crate::machine::{Form, Inst, Operand};
use crate::regalloc::Assignment;

pub const QUADS: [&str; 16] = [
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13",
    "r14", "r15",
];

pub fn inst(inst: &Inst, assignment: &Assignment, label: Labels, text: &mut String) {
    text.push_str(inst.opcode.mnemonic[0]);
    text.push_str(inst.opcode.mnemonic[1]);
    let mut separator = " ";
    for operand in &inst.operands {
        // A write mask decorates the operand before it.
        let decorates = matches!(operand, Operand::Reg(_, _, "{k}" | "{k}{z}"));
        text.push_str(if decorates { " " } else { separator });
        separator = ", ";
        _ = match *operand {
            Operand::Reg(reg, _, form) => register(assignment.of(reg), form, text),
            Operand::Memory(address, form) => memory(address, form, assignment, text),
            Operand::Imm(value) => write!(text, "{value}"),
            Operand::Label(target) => text.write_str(&label(target)),
        };
    }
}

fn register(number: u8, form: Form, text: &mut String) -> std::fmt::Result {
    match form {
        "r64" => text.write_str(QUADS[usize::from(number)]),
        "r32" if number < 8 => write!(text, "e{}", &QUADS[usize::from(number)][1..]),
        "r32" => write!(text, "r{number}d"),
        "{k}" => write!(text, "{{k{number}}}"),
        "{k}{z}" => write!(text, "{{k{number}}}{{z}}"),
        prefix => write!(text, "{prefix}{number}"),
    }
}

/// The form is a size, then perhaps a broadcast. A vector's size goes without saying.
fn memory(
    address: Address,
    form: Form,
    assignment: &Assignment,
    text: &mut String,
) -> std::fmt::Result {
    let name = |reg| QUADS[usize::from(assignment.of(reg))];
    let (size, broadcast) = form.split_once(' ').unwrap_or((form, ""));
    if matches!(size, "byte" | "word" | "dword" | "qword") {
        write!(text, "{size} ptr ")?;
    }
    write!(text, "[{}", name(address.base))?;
    match address.index {
        Some((index, 1)) => write!(text, " + {}", name(index))?,
        Some((index, scale)) => write!(text, " + {scale}*{}", name(index))?,
        None => {}
    }
    match address.offset {
        0 => write!(text, "]{broadcast}"),
        offset @ 1.. => write!(text, " + {offset}]{broadcast}"),
        offset => write!(text, " - {}]{broadcast}", -offset),
    }
}
