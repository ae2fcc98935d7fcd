//! Selects the pointer arithmetic and the branches.

use super::Selector;
use super::syntax::{PREFETCHED, X, prefix, whole};
use crate::ir::{Address, Class, Condition, Int, IntOp, Label, Locality, Reg};
use crate::machine::{Flow, Kind, Operand, opcode, read, update, write};

/// What `add`, `sub` and `cmp` take as an immediate.
const IMMEDIATES: std::ops::Range<i64> = 0..4096;
/// A conditional branch reaches 2¹⁸ instructions, and spilling may yet make five of each.
const BRANCH_REACH: usize = (1 << 18) / 5;

impl Selector<'_> {
    fn int_operand(&mut self, value: Int) -> Operand {
        match value {
            Int::Imm(value) if IMMEDIATES.contains(&value) => Operand::Imm(value),
            _ => read(self.in_scalar(value), X),
        }
    }

    fn in_scalar(&mut self, value: Int) -> Reg {
        if let Int::Reg(reg) = value {
            return reg;
        }
        let reg = self.out.temporary(Class::Scalar);
        self.set(reg, value);
        reg
    }

    pub(super) fn set(&mut self, dst: Reg, value: Int) {
        match value {
            Int::Reg(reg) => self.out.push("mov", &[write(dst, X), read(reg, X)], Flow::Copy),
            Int::At(address) => self.emit("ldr", &[write(dst, X), Operand::Memory(address, X)]),
            Int::Imm(value) => self.set_immediate(dst, value),
        }
    }

    /// `mov` sets 16 bits and fills the rest with the sign; each `movk` replaces 16 more.
    fn set_immediate(&mut self, dst: Reg, value: i64) {
        let start = (value & 0xffff) | ((value >> 63) << 16);
        self.emit("mov", &[write(dst, X), Operand::Imm(start)]);
        for shift in [16, 32, 48] {
            let part = (value >> shift) & 0xffff;
            if part != (start >> shift) & 0xffff {
                let opcode = opcode("movk", "").of_kind(Kind::InsertBits);
                self.emit(opcode, &[update(dst, X), Operand::Imm(part), Operand::Imm(shift)]);
            }
        }
    }

    pub(super) fn int(&mut self, op: IntOp, dst: Reg, left: Reg, right: Int) {
        let (mnemonic, right) = match (op, right) {
            (IntOp::Add, Int::Imm(value @ -4095..0)) => ("sub", Operand::Imm(-value)),
            (IntOp::Add, _) => ("add", self.int_operand(right)),
            (IntOp::Sub, _) => ("sub", self.int_operand(right)),
            (IntOp::Mul, Int::Imm(value)) if value > 0 && value.count_ones() == 1 => {
                ("lsl", Operand::Imm(value.ilog2().into()))
            }
            (IntOp::Mul, _) => ("mul", read(self.in_scalar(right), X)),
            (IntOp::And, _) => ("and", read(self.in_scalar(right), X)),
        };
        let kind =
            if matches!(op, IntOp::Add | IntOp::Sub) { Kind::ScalarSum } else { Kind::Other };
        self.emit(opcode(mnemonic, "").of_kind(kind), &[write(dst, X), read(left, X), right]);
    }

    pub(super) fn prefetch(&mut self, address: Address, locality: Locality) {
        let hint = match locality {
            Locality::L1 => " pldl1keep,",
            Locality::L2 => " pldl2keep,",
            Locality::Write => " pstl1keep,",
        };
        self.emit(
            opcode("prfm", hint).of_kind(Kind::Prefetch),
            &[Operand::Memory(address, PREFETCHED)],
        );
    }

    pub(super) fn branch(&mut self, condition: Condition, left: Int, right: Int, to: Label) {
        let left = self.in_scalar(left);
        let (is_zero, is_signed) = (right == Int::Imm(0), condition != Condition::AtLeastUnsigned);
        match condition {
            Condition::Equal if is_zero => return self.branch_on("cbz", read(left, X), to),
            Condition::NotEqual if is_zero => return self.branch_on("cbnz", read(left, X), to),
            _ if is_zero && is_signed && self.last_sets_flags_for(left) => {}
            _ => {
                let right = self.int_operand(right);
                self.emit("cmp", &[read(left, X), right]);
            }
        }
        let suffix = match condition {
            Condition::Equal => "eq",
            Condition::NotEqual => "ne",
            Condition::Less => "lt",
            Condition::AtLeast => "ge",
            Condition::Greater => "gt",
            Condition::AtMost => "le",
            Condition::AtLeastUnsigned => "hs",
        };
        self.out.push(opcode("b.", suffix), &[Operand::Label(to)], Flow::Branch(to));
    }

    /// Has the last instruction set the flags, if it is the sum or difference that wrote `reg`.
    fn last_sets_flags_for(&mut self, reg: Reg) -> bool {
        let last = self.out.code.insts.last_mut().filter(|last| {
            last.opcode.kind == Kind::ScalarSum
                && matches!(last.operands[0], Operand::Reg(dst, ..) if dst == reg)
        });
        last.map(|last| last.opcode.mnemonic[1] = "s").is_some()
    }

    pub(super) fn branch_if_any(&mut self, mask: Reg, to: Label) {
        let (folded, bits) = (self.out.temporary(Class::Vector), self.out.temporary(Class::Scalar));
        let lanes = read(mask, whole(4));
        self.emit("umaxp", &[write(folded, whole(4)), lanes, lanes]);
        self.emit("fmov", &[write(bits, X), read(folded, prefix(8))]);
        self.branch_on("cbnz", read(bits, X), to);
    }

    pub(super) fn jump(&mut self, to: Label) {
        self.out.push("b", &[Operand::Label(to)], Flow::Jump(to));
    }

    /// In a routine too long for conditional branches to cross, has each go by way of a jump.
    pub(super) fn extend_branches(&mut self) {
        if self.out.code.insts.len() <= BRANCH_REACH {
            return;
        }
        for mut inst in std::mem::take(&mut self.out.code.insts) {
            let Flow::Branch(far) = inst.flow else {
                self.out.code.insts.push(inst);
                continue;
            };
            let (taken, not_taken) = (self.out.label(), self.out.label());
            *inst.operands.last_mut().expect("a branch ends in its label") = Operand::Label(taken);
            self.out.push(inst.opcode, &inst.operands, Flow::Branch(taken));
            self.jump(not_taken);
            self.out.place(taken);
            self.jump(far);
            self.out.place(not_taken);
        }
    }

    fn branch_on(&mut self, mnemonic: &'static str, tested: Operand, to: Label) {
        self.out.push(mnemonic, &[tested, Operand::Label(to)], Flow::Branch(to));
    }
}
