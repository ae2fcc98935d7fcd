//! Selects loads, broadcasts and stores, whole or partial. None touches a byte outside its run.

use super::Selector;
use super::syntax::{BARE, BYTES, listed_lane, listed_whole, prefix};
use crate::ir::{Address, Class, Condition, Int, Reg, Run, Source};
use crate::machine::{Access, Flow, Form, Inst, Kind, Operand, opcode, read, write};

/// Loads the first bytes of a register if `access` writes it, which clears the rest, and otherwise
/// stores them.
pub(super) fn load_or_store(access: Access, reg: Reg, form: Form, address: Address) -> Inst {
    let mnemonic = if access == Access::Read { "str" } else { "ldr" };
    let operands = vec![Operand::Reg(reg, access, form), Operand::Memory(address, form)];
    Inst { opcode: mnemonic.into(), operands, flow: Flow::Next }
}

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
            Source::Run(run) => self.transfer(Access::Write, dst, run),
            Source::Padded(run) => {
                let (count, end) =
                    (run.tail.expect("only a partial run is padded"), self.out.label());
                self.load_into(dst, Source::Splat(run.address, run.element_bytes));
                for lane in 1..run.elements {
                    self.branch(Condition::Equal, count.into(), Int::from(lane), end);
                    self.transfer_lane(Access::Write, dst, run, lane);
                }
                self.out.place(end);
            }
        }
    }

    /// NEON has no masks, so a partial run grows an element at a time until it meets its count.
    /// The count stays the same for a whole routine, so the branches are predicted.
    pub(super) fn transfer(&mut self, access: Access, reg: Reg, run: Run) {
        let Some(count) = run.tail else {
            let first = 1 << run.elements.ilog2();
            return (first..=run.elements).for_each(|length| self.grow(access, reg, run, length));
        };
        let end = self.out.label();
        for length in 1..=run.elements {
            self.grow(access, reg, run, length);
            if length < run.elements {
                self.branch(Condition::Equal, count.into(), Int::from(length), end);
            }
        }
        self.out.place(end);
    }

    /// Completes the transfer of `length` elements, given that of one fewer. A power of two needs
    /// nothing before it.
    fn grow(&mut self, access: Access, reg: Reg, run: Run, length: usize) {
        if length.is_power_of_two() {
            let form = prefix(length * run.element_bytes);
            self.out.code.insts.push(load_or_store(access, reg, form, run.address));
        } else {
            self.transfer_lane(access, reg, run, length - 1);
        }
    }

    fn transfer_lane(&mut self, access: Access, reg: Reg, run: Run, lane: usize) {
        // `ld1` keeps the other lanes.
        let (mnemonic, access) =
            if access == Access::Read { ("st1", access) } else { ("ld1", Access::Update) };
        let bytes = run.element_bytes;
        let operands = [
            Operand::Reg(reg, access, listed_lane(bytes)),
            Operand::Imm(lane as i64),
            Operand::Memory(run.address.plus(lane * bytes), BARE),
        ];
        self.emit(mnemonic, &operands);
    }
}
