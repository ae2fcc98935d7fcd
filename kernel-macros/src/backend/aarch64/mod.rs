//! The aarch64 backend, for NEON.
//!
//! Selection takes any address and broadcasts every scalar. Two passes follow it: `by_element`
//! drops the broadcasts that a multiplication does not need, and `addressing` rewrites the
//! addresses that an instruction cannot encode.

mod addressing;
mod arithmetic;
mod by_element;
mod lanes;
mod memory;
mod scalar;
mod syntax;

use std::fmt::{self, Formatter};

use self::syntax::{X, prefix};
use super::{Backend, Labels};
use crate::features::Features;
use crate::graph::{Op, Ty};
use crate::ir::{self, Address, Class, Pool, Reg, Routine};
use crate::machine::{Access, Code, Emitter, Flow, Inst, Opcode, Operand, read, write};
use crate::regalloc::Assignment;
use crate::target::Target;

pub struct Aarch64;

const VECTOR_BYTES: usize = 16;

/// Caller-saved first. x18 belongs to the OS on macOS and Windows, and `asm!` cannot name x19
/// or x29.
const SCALARS: [u8; 27] = [
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 20, 21, 22, 23, 24, 25, 26, 27,
    28,
];

impl Backend for Aarch64 {
    fn supports(&self, target: Target, op: Op, ty: Ty) -> bool {
        arithmetic::supports(target, op, ty)
    }

    fn registers(&self, _: Target, class: Class) -> &'static [u8] {
        match class {
            Class::Scalar => &SCALARS,
            Class::Vector => &super::IN_ORDER,
            Class::Mask | Class::Slot => &[],
        }
    }

    fn tail_class(&self, _: Target) -> Class {
        Class::Scalar
    }

    fn nan_addend_is_silent(&self) -> bool {
        false
    }

    fn largest_index_scale(&self) -> u8 {
        1
    }

    fn select(&self, routine: &Routine, pool: &mut Pool) -> Code {
        let mut selector = Selector { out: Emitter::new(routine, pool) };
        routine.insts.iter().for_each(|inst| selector.select(inst));
        by_element::fold_broadcasts(&mut selector.out.code);
        selector.encode_addresses();
        selector.extend_branches();
        selector.out.code
    }

    fn transfer(&self, _: Target, reg: Reg, access: Access, address: Address) -> Inst {
        let form = if reg.class == Class::Scalar { X } else { prefix(VECTOR_BYTES) };
        memory::load_or_store(access, reg, form, address)
    }

    fn features(&self, _: Target, inst: &Inst, features: &mut Features) {
        *features |= inst.opcode.features;
    }

    fn print(
        &self,
        inst: &Inst,
        assignment: &Assignment,
        label: Labels,
        f: &mut Formatter,
    ) -> fmt::Result {
        syntax::print(inst, assignment, label, f)
    }

    fn operand_name(&self, class: Class, number: u8) -> String {
        format!("{}{number}", if class == Class::Scalar { 'x' } else { 'v' })
    }

    fn always_clobbered(&self) -> &'static [u8] {
        &[]
    }
}

struct Selector<'p> {
    out: Emitter<'p>,
}

impl Selector<'_> {
    fn select(&mut self, inst: &ir::Inst) {
        use ir::Inst::*;
        match *inst {
            Label(label) => self.out.place(label),
            Align => self.emit(".p2align 4", &[]),
            Jump(to) => self.jump(to),
            Branch { condition, left, right, to } => self.branch(condition, left, right, to),
            BranchIfAny { mask, to } => self.branch_if_any(mask, to),
            Set { dst, value } => self.set(dst, value),
            Int { op, dst, left, right } => self.int(op, dst, left, right),
            LoadI32 { dst, from } => {
                self.emit("ldrsw", &[write(dst, X), Operand::Memory(from, prefix(4))])
            }
            StoreInt { to, value } => self.emit("str", &[read(value, X), Operand::Memory(to, X)]),
            Prefetch { address, locality } => self.prefetch(address, locality),
            VectorBytes(_) => {}
            Tail { dst, count } => self.set(dst, count),
            Move { dst, from } => self.load_into(dst, from),
            Store { to, value } | Stream { to, value } => self.transfer(Access::Read, value, to),
            Compute { op, ty, dst, ref args } => self.compute(op, ty, dst, args),
        }
    }

    fn emit(&mut self, opcode: impl Into<Opcode>, operands: &[Operand]) {
        self.out.push(opcode.into(), operands, Flow::Next);
    }
}
