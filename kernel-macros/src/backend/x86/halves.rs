//! AVX has integer instructions only for 128 bits, so there a whole vector takes two of them.

use super::{Selector, opcode, read, write};
use crate::graph::{Op, Ty};
use crate::ir::{Class, Reg, Source};
use crate::machine::Operand;

const UPPER: Operand = Operand::Imm(1);

/// Whether the operation has no float instruction that would do.
pub fn is_integer_only(op: Op, ty: Ty) -> bool {
    use Op::*;
    match op {
        Compare(_, of) | Extend(of) | Pack(of) => of.is_integer(),
        PairProducts => true,
        Add | Sub | Mul | MulLowHalves | Min | Max | Abs | ShlBy(_) | ShrBy(_) => ty.is_integer(),
        _ => false,
    }
}

impl Selector<'_> {
    pub(super) fn by_halves(&mut self, op: Op, ty: Ty, dst: Reg, args: &[Source]) {
        let lows: Vec<Source> = args.iter().map(|&arg| self.in_register(arg).into()).collect();
        let highs: Vec<Source> = lows.iter().map(|&arg| self.upper_half(op, ty, arg)).collect();
        let whole = std::mem::replace(&mut self.bytes, 16);
        let [high, low] = [highs, lows].map(|args| {
            let half = self.out.temporary(Class::Vector);
            self.compute(op, ty, half, &args);
            half
        });
        self.bytes = whole;

        let Op::Pack(from) = op else { return self.join(dst, low, high) };
        let suffix = match 16 * ty.bytes() / from.bytes() {
            2 => "wd",
            4 => "dq",
            _ => "qdq",
        };
        self.emit(
            opcode("vpunpckl", suffix),
            &[write(dst, "xmm"), read(low, "xmm"), read(high, "xmm")],
        );
    }

    /// The part of `arg` that makes the upper half of the result.
    fn upper_half(&mut self, op: Op, ty: Ty, arg: Source) -> Source {
        let (whole, half) = (self.in_register(arg), self.out.temporary(Class::Vector));
        if let Op::Extend(from) = op {
            let bytes = Operand::Imm((16 * from.bytes() / ty.bytes()) as i64);
            self.emit("vpsrldq", &[write(half, "xmm"), read(whole, "xmm"), bytes]);
        } else {
            self.emit("vextractf128", &[write(half, "xmm"), read(whole, "ymm"), UPPER]);
        }
        half.into()
    }

    fn join(&mut self, dst: Reg, low: Reg, high: Reg) {
        let operands = [write(dst, "ymm"), read(low, "ymm"), read(high, "xmm"), UPPER];
        self.emit("vinsertf128", &operands);
    }

    /// AVX broadcasts only from memory, and nothing under four bytes. This repeats the first
    /// `bytes` of a register.
    pub(super) fn broadcast_by_shuffles(&mut self, dst: Reg, mut first: Reg, bytes: usize) {
        let doublings = &["bw", "wd"][bytes.ilog2() as usize..];
        for &suffix in doublings {
            let narrow = read(first, "xmm");
            self.emit(opcode("vpunpckl", suffix), &[write(dst, "xmm"), narrow, narrow]);
            first = dst;
        }
        self.emit("vpermilps", &[write(dst, "xmm"), read(first, "xmm"), Operand::Imm(0)]);
        if self.bytes > 16 {
            self.join(dst, dst, dst);
        }
    }
}
