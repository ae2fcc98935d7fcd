//! Selects the operations that sum the parts of a lane: dot products and counts of bits.

use super::features::integer;
use super::{Selector, opcode, read, update, write};
use crate::features::Features;
use crate::graph::{Op, Ty};
use crate::ir::{Class, Constant, Reg, Source};
use crate::machine::Operand;

impl Selector<'_> {
    pub(super) fn dot_add(&mut self, element: Ty, dst: Reg, args: &[Source]) {
        // Without the prefix the assembler would choose EVEX, which an AVX-VNNI CPU may lack.
        let suffix = if element == Ty::U8 { "busd" } else { "wssd" };
        let opcode = match element {
            Ty::Bf16 => opcode("vdpbf16ps", "").needing(Features::AVX512BF16),
            _ if self.evex => opcode("vpdp", suffix).needing(Features::AVX512VNNI),
            _ => opcode("{vex} vpdp", suffix).needing(Features::AVXVNNI),
        };
        let [x, y] = self.pair(element != Ty::U8, [args[0], args[1]], Ty::U32);
        if args[2] != dst.into() {
            self.load_into(dst, args[2]);
        }
        self.emit(opcode, &[update(dst, self.full()), x, y]);
    }

    /// Looks each half of a byte up in a table, then sums the bytes of each lane.
    pub(super) fn count_ones_by_table(&mut self, ty: Ty, dst: Reg, source: Source) {
        let counts = [0x0302_0201_0201_0100, 0x0403_0302_0302_0201].map(Constant::Bits);
        let counts = self.out.pool_base.at(self.out.pool.offset(&counts));
        let value = self.in_register(source).into();
        let (high, low) = (self.out.temporary(Class::Vector), self.out.temporary(Class::Vector));
        let (nibbles, full) = (self.repeated(Ty::U8, 0x0f), self.full());
        self.compute(Op::ShrBy(4), Ty::U32, high, &[value]);
        self.compute(Op::And, Ty::U32, high, &[high.into(), nibbles]);
        self.compute(Op::And, Ty::U32, low, &[value, nibbles]);

        let (table, block) =
            (self.out.temporary(Class::Vector), Operand::Memory(counts, "xmmword"));
        let repeat = match self.bytes {
            16 => "vmovups",
            _ if self.evex => "vbroadcastf32x4",
            _ => "vbroadcastf128",
        };
        self.emit(repeat, &[write(table, full), block]);
        for half in [high, low] {
            let operands = [write(half, full), read(table, full), read(half, full)];
            self.emit(integer("vpshufb", "", 1), &operands);
        }
        self.compute(Op::Add, Ty::U8, low, &[low.into(), high.into()]);

        let stages: &[_] = match ty.bytes() {
            8 => &[("vpsadbw", Ty::U8, 0)],
            _ => &[("vpmaddubsw", Ty::U8, 1), ("vpmaddwd", Ty::U16, 1)],
        };
        for &(stem, ty, bits) in stages {
            let operand = self.repeated(ty, bits);
            let operand = self.register_operand(operand);
            self.emit(integer(stem, "", 1), &[write(low, full), read(low, full), operand]);
        }
        self.load_into(dst, low.into());
    }

    fn repeated(&mut self, ty: Ty, bits: u64) -> Source {
        let offset = self.out.pool.offset(&[Constant::literal(ty, bits)]);
        Source::Splat(self.out.pool_base.at(offset), 4)
    }
}
