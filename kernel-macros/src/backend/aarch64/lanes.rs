//! Selects the operations that move data between lanes: widening, narrowing and shuffles.

use super::Selector;
use super::syntax::{BYTES, element, low_half, whole};
use crate::graph::{Ty, Unit};
use crate::ir::{Reg, Source};
use crate::machine::{Operand, read, write};

impl Selector<'_> {
    /// Each instruction doubles the width of the lanes in the register's low half.
    pub(super) fn extend(&mut self, from: Ty, to: Ty, dst: Reg, source: Source) {
        let mnemonic = match from {
            _ if from.is_float() => "fcvtl",
            _ if from.is_signed() => "sxtl",
            _ => "uxtl",
        };
        let (mut value, mut bytes) = (self.in_register(source), from.bytes());
        while bytes < to.bytes() {
            self.emit(mnemonic, &[write(dst, whole(2 * bytes)), read(value, low_half(bytes))]);
            (value, bytes) = (dst, 2 * bytes);
        }
    }

    pub(super) fn pack(&mut self, from: Ty, to: Ty, dst: Reg, source: Source) {
        let mnemonic = if to.is_float() { "fcvtn" } else { "xtn" };
        let (mut value, mut bytes) = (self.in_register(source), from.bytes());
        while bytes > to.bytes() {
            self.emit(mnemonic, &[write(dst, low_half(bytes / 2)), read(value, whole(bytes))]);
            (value, bytes) = (dst, bytes / 2);
        }
    }

    pub(super) fn unzip(&mut self, unit: Unit, odd: bool, ty: Ty, dst: Reg, args: &[Source]) {
        assert_eq!(unit, Unit::Lane, "a register is one block");
        self.lanewise(if odd { "uzp2" } else { "uzp1" }, whole(ty.bytes()), dst, args);
    }

    pub(super) fn broadcast(&mut self, dst: Reg, source: Source) {
        let first = read(self.in_register(source), element(4));
        self.emit("dup", &[write(dst, whole(4)), first, Operand::Imm(0)]);
    }

    pub(super) fn swap(&mut self, bytes: usize, dst: Reg, source: Source) {
        if bytes == 4 {
            return self.lanewise("rev64", whole(4), dst, &[source]);
        }
        assert_eq!(bytes, 8, "a register is one block");
        let value = read(self.in_register(source), BYTES);
        self.emit("ext", &[write(dst, BYTES), value, value, Operand::Imm(8)]);
    }
}
