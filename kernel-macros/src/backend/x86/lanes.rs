//! Selects the operations that move data between lanes: widening, narrowing and shuffles.

use super::arithmetic::rounding_mode;
use super::features::{integer, lanewise};
use super::memory::{letter, run_bytes, size};
use super::{Selector, opcode, read, width, write};
use crate::features::Features;
use crate::graph::{Rounding, Ty, Unit};
use crate::ir::{Class, Constant, Reg, Source};
use crate::machine::Operand;

impl Selector<'_> {
    pub(super) fn extend(&mut self, from: Ty, to: Ty, dst: Reg, source: Source) {
        let bytes = self.bytes * from.bytes() / to.bytes();
        let source = match source {
            Source::Run(run) if run.tail.is_none() && run_bytes(run) == bytes => {
                Operand::Memory(run.address, size(bytes))
            }
            _ => read(self.in_register(source), width(bytes)),
        };
        let opcode = match from {
            Ty::F16 => opcode("vcvtph2ps", "").needing(Features::F16C),
            Ty::F32 => "vcvtps2pd".into(),
            Ty::I8 => lanewise("vpmovsxb", to.bytes()),
            Ty::U8 => lanewise("vpmovzxb", to.bytes()),
            Ty::I16 => lanewise("vpmovsxw", to.bytes()),
            Ty::U16 => lanewise("vpmovzxw", to.bytes()),
            Ty::I32 => lanewise("vpmovsxd", 8),
            _ => lanewise("vpmovzxd", 8),
        };
        self.emit(opcode, &[write(dst, self.full()), source]);
    }

    pub(super) fn pack_to_f16(&mut self, dst: Reg, source: Source, rounding: Rounding) {
        let (lanes, result) = (self.register_operand(source), write(dst, width(self.bytes / 2)));
        let opcode = opcode("vcvtps2ph", "").needing(Features::F16C);
        self.emit(opcode, &[result, lanes, Operand::Imm(rounding_mode(rounding))]);
    }

    pub(super) fn pack(&mut self, from: Ty, to: Ty, dst: Reg, source: Source) {
        if to == Ty::F16 {
            return self.pack_to_f16(dst, source, Rounding::TiesEven);
        }
        let lanes = self.register_operand(source);
        let result = write(dst, width(self.bytes * to.bytes() / from.bytes()));
        match to {
            Ty::F32 => self.emit("vcvtpd2ps", &[result, lanes]),
            _ if self.evex => {
                let stem = if from.bytes() == 8 { "vpmovq" } else { "vpmovd" };
                self.emit(opcode(stem, letter(to.bytes())), &[result, lanes]);
            }
            _ if from.bytes() == 4 && self.avx2 => self.pack_by_shuffle(to.bytes(), dst, lanes),
            _ => self.pack_by_halving(from.bytes(), to.bytes(), dst, lanes),
        }
    }

    /// Gathers the low bytes of the lanes at the start of each 128-bit block, and joins the blocks.
    fn pack_by_shuffle(&mut self, to: usize, dst: Reg, lanes: Operand) {
        let order = Constant::Bits(if to == 1 { 0x0c08_0400 } else { 0x0d0c_0908_0504_0100 });
        let order = self.out.pool_base.at(self.out.pool.offset(&[order; 4]));
        let (full, order) = (self.full(), Operand::Memory(order, size(self.bytes)));
        self.emit(integer("vpshufb", "", 1), &[write(dst, full), lanes, order]);
        if self.bytes > 16 {
            let upper = self.out.temporary(Class::Vector);
            self.emit("vextractf128", &[write(upper, "xmm"), read(dst, full), Operand::Imm(1)]);
            let join = if to == 1 { "vunpcklps" } else { "vunpcklpd" };
            self.emit(join, &[write(dst, "xmm"), read(dst, "xmm"), read(upper, "xmm")]);
        }
    }

    /// VEX narrows one size at a time, inside each 128-bit block, and only with saturation.
    fn pack_by_halving(&mut self, mut bytes: usize, to: usize, dst: Reg, mut lanes: Operand) {
        const EVEN_UNITS: Operand = Operand::Imm(0b1000_1000);
        let mut step = |stem, suffix, operands: &[Operand]| {
            let result = self.out.temporary(Class::Vector);
            self.emit(
                integer(stem, suffix, 4),
                &[&[write(result, self.full())], operands].concat(),
            );
            (result, read(result, self.full()))
        };
        let mut result = None;
        while bytes > to {
            let halved = if bytes == 8 {
                step("vpshufd", "", &[lanes, EVEN_UNITS])
            } else {
                let (suffix, spare) = (letter(bytes), Operand::Imm(bytes as i64 * 4));
                let (_, raised) = step("vpsll", suffix, &[lanes, spare]);
                let (_, low) = step("vpsrl", suffix, &[raised, spare]);
                step("vpackus", if bytes == 4 { "dw" } else { "wb" }, &[low, low])
            };
            let has_two_blocks = matches!(lanes, Operand::Reg(_, _, "ymm"));
            let joined =
                if has_two_blocks { step("vpermq", "", &[halved.1, EVEN_UNITS]) } else { halved };
            (result, lanes, bytes) = (Some(joined.0), joined.1, bytes / 2);
        }
        self.load_into(dst, result.expect("packing narrows").into());
    }

    pub(super) fn unzip(&mut self, unit: Unit, odd: bool, ty: Ty, dst: Reg, args: &[Source]) {
        let pick = |even: i64, other: i64| Some(Operand::Imm(if odd { other } else { even }));
        let (stem, immediate) = match (unit, self.bytes) {
            (Unit::Lane, _) if ty.bytes() == 4 => ("vshufps", pick(0x88, 0xdd)),
            (Unit::Lane, _) => (if odd { "vunpckhpd" } else { "vunpcklpd" }, None),
            (Unit::Block, 64) => ("vshuff64x2", pick(0x88, 0xdd)),
            (Unit::Block, _) if self.evex => ("vshuff64x2", pick(0b00, 0b11)),
            (Unit::Block, _) => ("vperm2f128", pick(0x20, 0x31)),
        };
        let mut operands = vec![write(dst, self.full())];
        operands.extend(args.iter().map(|&arg| self.register_operand(arg)));
        operands.extend(immediate);
        self.emit(stem, &operands);
    }

    pub(super) fn broadcast(&mut self, dst: Reg, source: Source) {
        let first = self.in_register(source);
        if !self.avx2 {
            return self.broadcast_by_shuffles(dst, first, 4);
        }
        let opcode = opcode("vbroadcast", "ss").needing(Features::AVX2);
        self.emit(opcode, &[write(dst, self.full()), read(first, "xmm")]);
    }

    pub(super) fn swap(&mut self, bytes: usize, dst: Reg, source: Source) {
        const NEIGHBOURS: Operand = Operand::Imm(0b1011_0001);
        const HALVES: Operand = Operand::Imm(0b0100_1110);
        const TWO_BLOCKS: Operand = Operand::Imm(1);
        let (result, value) = (write(dst, self.full()), self.register_operand(source));
        match (bytes, self.bytes) {
            (4, _) => self.emit("vpermilps", &[result, value, NEIGHBOURS]),
            (8, _) => self.emit("vpermilps", &[result, value, HALVES]),
            (16, 64) => self.emit("vshuff64x2", &[result, value, value, NEIGHBOURS]),
            (32, _) => self.emit("vshuff64x2", &[result, value, value, HALVES]),
            _ if self.evex => self.emit("vshuff64x2", &[result, value, value, TWO_BLOCKS]),
            _ => self.emit("vperm2f128", &[result, value, value, TWO_BLOCKS]),
        }
    }
}
