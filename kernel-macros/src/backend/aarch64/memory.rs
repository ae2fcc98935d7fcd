//! Selects loads, broadcasts and stores, whole or partial. None touches a byte outside its run.

use super::Selector;
use super::syntax::{BARE, BYTES, listed_lane, listed_whole, prefix};
use crate::ir::{Class, Condition, Int, Reg, Run, Source};
use crate::machine::{Access, Flow, Kind, Operand, opcode, read, write};

/// The instructions that move a register's first bytes, and one of its lanes, in one direction.
struct Transfer {
    prefix: (&'static str, Access),
    lane: (&'static str, Access),
}

/// `ldr` clears the rest of the register, and `ld1` keeps it.
const LOAD: Transfer = Transfer { prefix: ("ldr", Access::Write), lane: ("ld1", Access::Update) };
const STORE: Transfer = Transfer { prefix: ("str", Access::Read), lane: ("st1", Access::Read) };

impl Selector<'_> {
    pub(super) fn in_register(&mut self, source: Source) -> Reg {
        if let Source::Reg(reg) = source {
            return reg;
        }
        let reg = self.out.temporary(Class::Vector);
        self.load_into(reg, source);
        reg
    }

    pub(super) fn load_into(&mut self, dst: Reg, from: Source) {
        match from {
            Source::Reg(reg) => {
                self.out.push("mov", &[write(dst, BYTES), read(reg, BYTES)], Flow::Copy);
            }
            Source::Splat(at, bytes) => {
                let opcode = opcode("ld1r", "").of_kind(Kind::Broadcast);
                self.emit(opcode, &[write(dst, listed_whole(bytes)), Operand::Memory(at, BARE)]);
            }
            Source::Run(run) => self.transfer(&LOAD, dst, run),
            Source::Padded(run) => {
                let (count, end) =
                    (run.tail.expect("only a partial run is padded"), self.out.label());
                self.load_into(dst, Source::Splat(run.address, run.element_bytes));
                for lane in 1..run.elements {
                    self.branch(Condition::Equal, count.into(), Int::from(lane), end);
                    self.transfer_lane(&LOAD, dst, run, lane);
                }
                self.out.place(end);
            }
        }
    }

    pub(super) fn store(&mut self, run: Run, value: Reg) {
        self.transfer(&STORE, value, run);
    }

    /// NEON has no masks, so a partial run grows an element at a time until it meets its count.
    /// The count stays the same for a whole routine, so the branches are predicted.
    fn transfer(&mut self, transfer: &Transfer, reg: Reg, run: Run) {
        let Some(count) = run.tail else {
            let first = 1 << run.elements.ilog2();
            return (first..=run.elements).for_each(|length| self.grow(transfer, reg, run, length));
        };
        let end = self.out.label();
        for length in 1..=run.elements {
            self.grow(transfer, reg, run, length);
            if length < run.elements {
                self.branch(Condition::Equal, count.into(), Int::from(length), end);
            }
        }
        self.out.place(end);
    }

    /// Completes the transfer of `length` elements, given that of one fewer. A power of two needs
    /// nothing before it.
    fn grow(&mut self, transfer: &Transfer, reg: Reg, run: Run, length: usize) {
        let bytes = run.element_bytes;
        if length.is_power_of_two() {
            let ((mnemonic, access), form) = (transfer.prefix, prefix(length * bytes));
            let operands = [Operand::Reg(reg, access, form), Operand::Memory(run.address, form)];
            self.emit(mnemonic, &operands);
        } else {
            self.transfer_lane(transfer, reg, run, length - 1);
        }
    }

    fn transfer_lane(&mut self, transfer: &Transfer, reg: Reg, run: Run, lane: usize) {
        let ((mnemonic, access), bytes) = (transfer.lane, run.element_bytes);
        let operands = [
            Operand::Reg(reg, access, listed_lane(bytes)),
            Operand::Imm(lane as i64),
            Operand::Memory(run.address.plus(lane * bytes), BARE),
        ];
        self.emit(mnemonic, &operands);
    }
}
