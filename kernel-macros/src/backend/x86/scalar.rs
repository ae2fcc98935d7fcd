//! Selects the pointer arithmetic and the branches.

use super::{Selector, opcode, read, update, write};
use crate::ir::{Address, Class, Condition, Int, IntOp, Label, Locality, Reg};
use crate::machine::{Access, Flow, Kind, Operand};

impl Selector<'_> {
    fn int_operand(&mut self, value: Int) -> Operand {
        match value {
            Int::Reg(reg) => read(reg, "r64"),
            Int::At(address) => Operand::Memory(address, "qword"),
            Int::Imm(value) if i32::try_from(value).is_ok() => Operand::Imm(value),
            Int::Imm(_) => read(self.in_scalar(value), "r64"),
        }
    }

    pub(super) fn in_scalar(&mut self, value: Int) -> Reg {
        if let Int::Reg(reg) = value {
            return reg;
        }
        let reg = self.out.temporary(Class::Scalar);
        self.set(reg, value);
        reg
    }

    pub(super) fn set(&mut self, dst: Reg, value: Int) {
        let (source, flow) = match value {
            Int::Reg(reg) => (read(reg, "r64"), Flow::Copy),
            Int::Imm(value) => (Operand::Imm(value), Flow::Next),
            Int::At(_) => (self.int_operand(value), Flow::Next),
        };
        self.out.push("mov", &[write(dst, "r64"), source], flow);
    }

    pub(super) fn int(&mut self, op: IntOp, dst: Reg, left: Reg, right: Int) {
        let sum = match (op, right) {
            _ if dst == left => None,
            (IntOp::Add, Int::Reg(right)) => Some(left.indexed(right, 1)),
            (IntOp::Add, Int::Imm(offset)) if i32::try_from(offset).is_ok() => {
                Some(Address { base: left, index: None, offset })
            }
            _ => None,
        };
        if let Some(address) = sum {
            return self.emit("lea", &[write(dst, "r64"), Operand::Memory(address, "")]);
        }
        assert!(dst == left || right != Int::Reg(dst), "{op:?} would overwrite its right operand");
        let right = self.int_operand(right);
        if let (IntOp::Mul, Operand::Imm(_)) = (op, right) {
            return self.emit("imul", &[write(dst, "r64"), read(left, "r64"), right]);
        }
        if dst != left {
            self.set(dst, Int::Reg(left));
        }
        let (stem, kind) = match op {
            IntOp::Add => ("add", Kind::ScalarSum),
            IntOp::Sub => ("sub", Kind::ScalarSum),
            IntOp::Mul => ("imul", Kind::Other),
            IntOp::And => ("and", Kind::Other),
        };
        self.emit(opcode(stem, "").of_kind(kind), &[update(dst, "r64"), right]);
    }

    pub(super) fn prefetch(&mut self, address: Address, locality: Locality) {
        let level = match locality {
            Locality::L1 => "t0",
            Locality::L2 => "t1",
            // The few CPUs with AVX that lack it take it for a no-op.
            Locality::Write => "w",
        };
        self.emit(opcode("prefetch", level), &[Operand::Memory(address, "")]);
    }

    pub(super) fn branch(&mut self, condition: Condition, left: Int, right: Int, to: Label) {
        match (left, right) {
            (Int::Reg(left), Int::Imm(0)) if self.flags_describe(left) => {}
            (Int::Reg(left), Int::Imm(0)) => self.emit("test", &[read(left, "r64"); 2]),
            _ => {
                let operands = [self.int_operand(left), self.int_operand(right)];
                self.emit("cmp", &operands);
            }
        }
        let suffix = match condition {
            Condition::Equal => "e",
            Condition::NotEqual => "ne",
            Condition::Less => "l",
            Condition::AtLeast => "ge",
            Condition::Greater => "g",
            Condition::AtMost => "le",
            Condition::AtLeastUnsigned => "ae",
        };
        self.jump_if(suffix, to);
    }

    /// Whether the last instruction left the flags as a comparison of `reg` with zero would.
    fn flags_describe(&self, reg: Reg) -> bool {
        self.out.code.insts.last().is_some_and(|last| {
            last.opcode.kind == Kind::ScalarSum
                && matches!(last.operands[0], Operand::Reg(dst, Access::Update, _) if dst == reg)
        })
    }

    pub(super) fn branch_if_any(&mut self, mask: Reg, to: Label) {
        let (stem, form) = if self.evex { ("kortestw", "k") } else { ("vtestps", self.full()) };
        self.emit(stem, &[read(mask, form), read(mask, form)]);
        self.jump_if("ne", to);
    }

    pub(super) fn jump_if(&mut self, suffix: &'static str, to: Label) {
        self.out.push(opcode("j", suffix), &[Operand::Label(to)], Flow::Branch(to));
    }
}
