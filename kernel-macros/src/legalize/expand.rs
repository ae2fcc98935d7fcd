//! What stands in for an instruction that a target lacks. These rules serve every backend.

use super::{Legal, Legalizer, Unsupported};
use crate::graph::{Comparison, Id, Op, Ty};

impl Legalizer {
    pub(super) fn expand(&mut self, op: Op, ty: Ty, args: &[Id]) -> Legal {
        let sign = ty.sign_bit();
        match (op, args) {
            (Op::Neg, &[x]) if ty.is_float() => self.with_bits(Op::Xor, ty, x, sign),
            (Op::Abs, &[x]) if ty.is_float() => self.with_bits(Op::And, ty, x, !sign),
            (Op::CopySign, &[x, y]) => {
                let magnitude = self.emit(Op::Abs, ty, &[x])?;
                let sign = self.with_bits(Op::And, ty, y, sign)?;
                self.emit(Op::Or, ty, &[magnitude, sign])
            }
            (Op::Neg, &[x]) => {
                let zero = self.graph.bits(ty, 0);
                self.emit(Op::Sub, ty, &[zero, x])
            }
            (Op::Abs, &[x]) => {
                let negated = self.emit(Op::Neg, ty, &[x])?;
                self.emit(Op::Max, ty, &[x, negated])
            }
            (Op::Not, &[x]) => self.with_bits(Op::Xor, ty, x, u64::MAX),
            (Op::Min | Op::MinOrSecond, &[x, y]) => {
                let less = self.compare(Comparison::Lt, ty, x, y)?;
                self.emit(Op::Select, ty, &[less, x, y])
            }
            (Op::Max | Op::MaxOrSecond, &[x, y]) => {
                let greater = self.compare(Comparison::Lt, ty, y, x)?;
                self.emit(Op::Select, ty, &[greater, x, y])
            }
            (Op::Compare(comparison, of), &[x, y]) if of.is_integer() => self
                .compare_integers(comparison, of, x, y)
                .unwrap_or(Err(Unsupported { op, ty: of })),
            (Op::Mul, &[x, y]) if ty.is_integer() && ty.bytes() == 8 => self.multiply_wide(x, y),
            (Op::Shr | Op::ShrBy(_), _) if ty.is_signed() => self.shift_in_sign(op, ty, args),
            (Op::DotAdd(Ty::I16, Ty::I16), &[x, y, sum]) => {
                let products = self.emit(Op::PairProducts, ty, &[x, y])?;
                self.emit(Op::Add, ty, &[sum, products])
            }
            (Op::CountOnes, _) if self.supports(Op::CountOnesByTable, ty) => {
                self.emit(Op::CountOnesByTable, ty, args)
            }
            (Op::CountOnes, &[x]) => self.count_ones(ty.unsigned(), x),
            _ => Err(Unsupported { op, ty }),
        }
    }

    /// Reduces every comparison to `==` and signed `<`.
    fn compare_integers(&mut self, comparison: Comparison, ty: Ty, x: Id, y: Id) -> Option<Legal> {
        let opposite = match comparison {
            Comparison::Ne => self.compare(Comparison::Eq, ty, x, y),
            Comparison::Le => self.compare(Comparison::Lt, ty, y, x),
            Comparison::Lt if !ty.is_signed() => return Some(self.unsigned_less(ty, x, y)),
            _ => return None,
        };
        Some(opposite.and_then(|opposite| self.emit(Op::Not, Ty::Bool, &[opposite])))
    }

    fn unsigned_less(&mut self, ty: Ty, x: Id, y: Id) -> Legal {
        let x = self.with_bits(Op::Xor, ty, x, ty.sign_bit())?;
        let y = self.with_bits(Op::Xor, ty, y, ty.sign_bit())?;
        self.compare(Comparison::Lt, ty.signed(), x, y)
    }

    fn multiply_wide(&mut self, x: Id, y: Id) -> Legal {
        let ty = Ty::U64;
        let x_high = self.emit(Op::ShrBy(32), ty, &[x])?;
        let y_high = self.emit(Op::ShrBy(32), ty, &[y])?;
        let first = self.emit(Op::MulLowHalves, ty, &[x_high, y])?;
        let second = self.emit(Op::MulLowHalves, ty, &[x, y_high])?;
        let cross = self.emit(Op::Add, ty, &[first, second])?;
        let high = self.emit(Op::ShlBy(32), ty, &[cross])?;
        let low = self.emit(Op::MulLowHalves, ty, &[x, y])?;
        self.emit(Op::Add, ty, &[high, low])
    }

    /// An arithmetic shift from a logical one: bias the value to be positive, and take the
    /// shifted bias off again.
    fn shift_in_sign(&mut self, op: Op, ty: Ty, args: &[Id]) -> Legal {
        let ty = ty.unsigned();
        let mut args = args.to_vec();
        args[0] = self.with_bits(Op::Xor, ty, args[0], ty.sign_bit())?;
        let shifted = self.emit(op, ty, &args)?;
        args[0] = self.graph.bits(ty, ty.sign_bit());
        let bias = match op {
            Op::ShrBy(amount) => self.graph.bits(ty, ty.sign_bit() >> amount),
            _ => self.emit(op, ty, &args)?,
        };
        self.emit(Op::Sub, ty, &[shifted, bias])
    }

    /// Sums the bits in fields that double in width.
    fn count_ones(&mut self, ty: Ty, x: Id) -> Legal {
        let every_byte = |byte: u8| u64::from_ne_bytes([byte; 8]);
        let odd = self.emit(Op::ShrBy(1), ty, &[x])?;
        let odd = self.with_bits(Op::And, ty, odd, every_byte(0x55))?;
        let pairs = self.emit(Op::Sub, ty, &[x, odd])?;
        let high = self.emit(Op::ShrBy(2), ty, &[pairs])?;
        let high = self.with_bits(Op::And, ty, high, every_byte(0x33))?;
        let low = self.with_bits(Op::And, ty, pairs, every_byte(0x33))?;
        let mut sums = self.emit(Op::Add, ty, &[high, low])?;
        for field in (2..ty.bits().ilog2()).map(|power| 1 << power) {
            let high = self.emit(Op::ShrBy(field), ty, &[sums])?;
            sums = self.emit(Op::Add, ty, &[sums, high])?;
            if field == 4 {
                sums = self.with_bits(Op::And, ty, sums, every_byte(0x0f))?;
            }
        }
        self.with_bits(Op::And, ty, sums, 0x7f)
    }
}
