//! The x86-64 backend, for VEX (AVX, AVX2) and EVEX (AVX-512) encodings.

mod arithmetic;
mod features;
mod halves;
mod lanes;
mod memory;
mod print;
mod scalar;
mod sums;

use std::cell::OnceCell;
use std::fmt::{self, Formatter};

use super::{Backend, IN_ORDER, Labels};
use crate::features::Features;
use crate::graph::{Op, Ty};
use crate::ir::{self, Address, Class, LastUses, Pool, Reg, Routine};
use crate::machine::{
    Access, Code, Emitter, Flow, Form, Inst, Opcode, Operand, opcode, read, update, write,
};
use crate::regalloc::Assignment;
use crate::target::{Isa, Target};

pub struct X86;

/// Caller-saved first. `asm!` cannot name rsp, rbx or rbp.
const SCALARS: [u8; 13] = [7, 6, 0, 1, 2, 8, 9, 10, 11, 12, 13, 14, 15];

fn is_evex(target: Target) -> bool {
    target.isa == Isa::Avx512
}

/// The tiers that have AVX2 may use FMA too.
fn has_avx2(target: Target) -> bool {
    target.isa != Isa::Avx
}

impl Backend for X86 {
    fn supports(&self, target: Target, op: Op, ty: Ty) -> bool {
        arithmetic::supports(target, op, ty)
    }

    fn registers(&self, target: Target, class: Class) -> &'static [u8] {
        match (class, is_evex(target)) {
            (Class::Scalar, _) => &SCALARS,
            (Class::Vector, true) => &IN_ORDER,
            (Class::Vector, false) => &IN_ORDER[..16],
            // k0 cannot mask an instruction.
            (Class::Mask, true) => &IN_ORDER[1..8],
            (Class::Mask, false) | (Class::Slot, _) => &[],
        }
    }

    fn tail_class(&self, target: Target) -> Class {
        if is_evex(target) { Class::Mask } else { Class::Scalar }
    }

    fn nan_addend_is_silent(&self) -> bool {
        true
    }

    fn largest_index_scale(&self) -> u8 {
        8
    }

    fn select(&self, routine: &Routine, pool: &mut Pool) -> Code {
        let target = routine.target;
        let mut selector = Selector {
            out: Emitter::new(routine, pool),
            evex: is_evex(target),
            avx2: has_avx2(target),
            bytes: target.vector_bytes,
            routine,
            position: 0,
            last_uses: OnceCell::new(),
        };
        for inst in &routine.insts {
            selector.select(inst);
            selector.position += 1;
        }
        // Dirty upper halves would slow the caller's SSE code.
        selector.emit("vzeroupper", &[]);
        selector.out.code
    }

    fn transfer(&self, target: Target, reg: Reg, access: Access, address: Address) -> Inst {
        let (opcode, form, size) = match reg.class {
            Class::Scalar => ("mov".into(), "r64", "qword"),
            Class::Mask => (memory::move_mask(), "k", "dword"),
            _ => ("vmovups".into(), width(target.vector_bytes), ""),
        };
        let operands = vec![Operand::Reg(reg, access, form), Operand::Memory(address, size)];
        memory::load_or_store(opcode, access, operands)
    }

    fn features(&self, target: Target, inst: &Inst, features: &mut Features) {
        features::add(target, inst, features);
    }

    fn print(
        &self,
        inst: &Inst,
        assignment: &Assignment,
        label: Labels,
        f: &mut Formatter,
    ) -> fmt::Result {
        print::inst(inst, assignment, label, f)
    }

    fn operand_name(&self, class: Class, number: u8) -> String {
        match class {
            Class::Scalar => print::QUADS[usize::from(number)].into(),
            Class::Vector => format!("xmm{number}"),
            Class::Mask => format!("k{number}"),
            Class::Slot => unreachable!("a slot is no operand of `asm!`"),
        }
    }

    /// Those that `vzeroupper` clears.
    fn always_clobbered(&self) -> &'static [u8] {
        &super::IN_ORDER[..16]
    }
}

struct Selector<'p> {
    out: Emitter<'p>,
    evex: bool,
    avx2: bool,
    /// The width of a whole vector.
    bytes: usize,
    routine: &'p Routine,
    /// Of the instruction that is being selected.
    position: usize,
    /// Found only when needed: tiles, which are most of the code, add to their sums in place.
    last_uses: OnceCell<LastUses>,
}

/// The name of the narrowest vector register that holds `bytes`.
fn width(bytes: usize) -> Form {
    match bytes {
        ..=16 => "xmm",
        17..=32 => "ymm",
        _ => "zmm",
    }
}

impl Selector<'_> {
    fn select(&mut self, inst: &ir::Inst) {
        use ir::Inst::*;
        match *inst {
            Label(label) => self.out.place(label),
            Align => self.emit(".p2align", &[Operand::Imm(5)]),
            Jump(to) => self.out.push("jmp", &[Operand::Label(to)], Flow::Jump(to)),
            Branch { condition, left, right, to } => self.branch(condition, left, right, to),
            BranchIfAny { mask, to } => self.branch_if_any(mask, to),
            Set { dst, value } => self.set(dst, value),
            Int { op, dst, left, right } => self.int(op, dst, left, right),
            LoadI32 { dst, from } => {
                self.emit("movsxd", &[write(dst, "r64"), Operand::Memory(from, "dword")])
            }
            StoreInt { to, value } => {
                self.emit("mov", &[Operand::Memory(to, "qword"), read(value, "r64")])
            }
            Prefetch { address, locality } => self.prefetch(address, locality),
            VectorBytes(bytes) => self.bytes = bytes,
            Tail { dst, count } => self.tail(dst, count),
            Move { dst, from } => self.load_into(dst, from),
            Store { to, value } => self.transfer(Access::Read, value, to),
            Stream { to, value } => self.stream(to, value),
            Compute { op, ty, dst, ref args } => self.compute(op, ty, dst, args),
        }
    }

    fn emit(&mut self, opcode: impl Into<Opcode>, operands: &[Operand]) {
        self.out.push(opcode.into(), operands, Flow::Next);
    }

    /// The name of a whole vector register.
    fn full(&self) -> Form {
        width(self.bytes)
    }
}
