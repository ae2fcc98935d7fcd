//! Selects the operations that act on each lane alone.

use super::Selector;
use super::syntax::{BYTES, listed_whole, low_half, whole};
use crate::features::Features;
use crate::graph::{Comparison, Op, Rounding, Ty};
use crate::ir::{Class, Reg, Source};
use crate::machine::{Form, Kind, Opcode, Operand, opcode, read, update, write};
use crate::target::Target;

pub fn supports(target: Target, op: Op, ty: Ty) -> bool {
    match op {
        Op::DotAdd(x, y) => {
            x == y && x.bytes() == 1 && target.extensions.contains(Features::DOTPROD)
        }
        Op::MulAdd if ty == Ty::F16 => target.extensions.contains(Features::FP16),
        Op::WideMulAdd | Op::ByteProducts { .. } | Op::PairSums | Op::Lookup => true,
        Op::Extend(_) | Op::Pack(_) | Op::Unzip { .. } | Op::Swap(_) | Op::Broadcast => true,
        Op::And | Op::Or | Op::Xor | Op::Not | Op::Select | Op::Compare(..) => true,
        Op::MulAdd => ty.is_float(),
        Op::Shl | Op::Shr | Op::ShlBy(_) | Op::ShrBy(_) | Op::CountOnes | Op::MulLowHalves => true,
        _ => single_instruction(op, ty).is_some(),
    }
}

/// The instruction for an operation whose operands and result are all arranged as `ty`.
fn single_instruction(op: Op, ty: Ty) -> Option<&'static str> {
    let (float, signed) = (ty.is_float(), ty.is_signed());
    Some(match op {
        Op::Add if float => "fadd",
        Op::Sub if float => "fsub",
        Op::Mul if float => "fmul",
        Op::Div if float => "fdiv",
        Op::Neg if float => "fneg",
        Op::Abs if float => "fabs",
        Op::Sqrt => "fsqrt",
        Op::MinOfQuiet => "fminnm",
        Op::MaxOfQuiet => "fmaxnm",
        Op::Round(Rounding::TiesEven) => "frintn",
        Op::Round(Rounding::Down) => "frintm",
        Op::Round(Rounding::TowardZero) => "frintz",
        Op::Cast(from) if float && from.is_signed() => "scvtf",
        Op::Cast(from) if float && from.is_integer() => "ucvtf",
        _ if float => return None,
        // These saturate and take NaN to zero, exactly as `as` does.
        Op::Cast(from) if from.is_float() && signed => "fcvtzs",
        Op::Cast(from) if from.is_float() => "fcvtzu",
        Op::Truncate => "fcvtzs",
        Op::Narrow => "uzp1",
        Op::Add => "add",
        Op::Sub => "sub",
        Op::Neg => "neg",
        Op::Abs => "abs",
        Op::Shl => "ushl",
        _ if ty.bytes() == 8 => return None,
        Op::Mul => "mul",
        Op::Min if signed => "smin",
        Op::Max if signed => "smax",
        Op::Min => "umin",
        Op::Max => "umax",
        _ => return None,
    })
}

impl Selector<'_> {
    pub(super) fn compute(&mut self, op: Op, ty: Ty, dst: Reg, args: &[Source]) {
        let lanes = whole(ty.bytes());
        match op {
            Op::Literal(0) => self.emit("movi", &[write(dst, whole(8)), Operand::Imm(0)]),
            Op::And => self.lanewise("and", BYTES, dst, args),
            Op::Or => self.lanewise("orr", BYTES, dst, args),
            Op::Xor => self.lanewise("eor", BYTES, dst, args),
            Op::Not => self.lanewise("mvn", BYTES, dst, args),
            Op::MulAdd => {
                let features = if ty == Ty::F16 { Features::FP16 } else { Features::NONE };
                let fused = opcode("fmla", "").of_kind(Kind::MultiplyAdd).needing(features);
                self.accumulate(fused, [lanes; 2], dst, args);
            }
            Op::DotAdd(element, _) => {
                let dot = opcode(if element.is_signed() { "s" } else { "u" }, "dot");
                let dot = dot.of_kind(Kind::DotAdd).needing(Features::DOTPROD);
                self.accumulate(dot, [lanes, BYTES], dst, args);
            }
            Op::WideMulAdd => self.accumulate("smlal".into(), [lanes, low_half(2)], dst, args),
            Op::ByteProducts { high } => self.byte_products(high, dst, args),
            Op::PairSums => {
                let pairs = read(self.in_register(args[0]), whole(2));
                self.emit("saddlp", &[write(dst, lanes), pairs]);
            }
            Op::Lookup => {
                let [table, indices] = [args[0], args[1]].map(|arg| self.in_register(arg));
                self.emit(
                    "tbl",
                    &[write(dst, BYTES), read(table, listed_whole(1)), read(indices, BYTES)],
                );
            }
            Op::Compare(comparison, of) => self.compare(comparison, of, dst, args),
            Op::Select => self.blend(dst, args),
            Op::ShlBy(_) | Op::ShrBy(_) | Op::Shr => self.shift(op, ty, dst, args),
            Op::CountOnes => self.count_ones(ty, dst, args),
            Op::MulLowHalves => self.multiply_low_halves(dst, args),
            Op::Extend(from) => self.extend(from, ty, dst, args[0]),
            Op::Pack(from) => self.pack(from, ty, dst, args[0]),
            Op::Unzip { unit, odd } => self.unzip(unit, odd, ty, dst, args),
            Op::Swap(bytes) => self.swap(bytes, dst, args[0]),
            Op::Broadcast => self.broadcast(dst, args[0]),
            _ => {
                let mnemonic = single_instruction(op, ty)
                    .unwrap_or_else(|| unreachable!("{op:?} on {ty} was not legalised"));
                let kind = if op == Op::Mul { Kind::Multiply } else { Kind::Other };
                self.lanewise(opcode(mnemonic, "").of_kind(kind), lanes, dst, args);
            }
        }
    }

    pub(super) fn lanewise(
        &mut self,
        opcode: impl Into<Opcode>,
        form: Form,
        dst: Reg,
        of: &[Source],
    ) {
        let mut operands = vec![write(dst, form)];
        operands.extend(of.iter().map(|&source| read(self.in_register(source), form)));
        self.emit(opcode.into(), &operands);
    }

    /// An instruction that adds to its destination the product of two registers.
    fn accumulate(
        &mut self,
        opcode: Opcode,
        [sum_form, factor_form]: [Form; 2],
        dst: Reg,
        args: &[Source],
    ) {
        let (x, y, addend) = (self.in_register(args[0]), self.in_register(args[1]), args[2]);
        let loses_a_factor = addend != dst.into() && (dst == x || dst == y);
        let sum = if loses_a_factor { self.out.temporary(Class::Vector) } else { dst };
        if addend != sum.into() {
            self.load_into(sum, addend);
        }
        self.emit(opcode, &[update(sum, sum_form), read(x, factor_form), read(y, factor_form)]);
        if sum != dst {
            self.load_into(dst, sum.into());
        }
    }

    fn byte_products(&mut self, high: bool, dst: Reg, args: &[Source]) {
        let (suffix, bytes) = if high { ("2", BYTES) } else { ("", low_half(1)) };
        if let [x, y] = *args {
            let [x, y] = [x, y].map(|factor| read(self.in_register(factor), bytes));
            self.emit(opcode("smull", suffix), &[write(dst, whole(2)), x, y]);
        } else {
            self.accumulate(opcode("smlal", suffix), [whole(2), bytes], dst, args);
        }
    }

    /// There is only "greater", so the operands change places.
    fn compare(&mut self, comparison: Comparison, of: Ty, dst: Reg, args: &[Source]) {
        let [float, signed, unsigned] = match comparison {
            Comparison::Eq | Comparison::Ne => ["fcmeq", "cmeq", "cmeq"],
            Comparison::Lt => ["fcmgt", "cmgt", "cmhi"],
            Comparison::Le => ["fcmge", "cmge", "cmhs"],
        };
        let mnemonic = match of {
            _ if of.is_float() => float,
            _ if of.is_signed() => signed,
            _ => unsigned,
        };
        self.lanewise(mnemonic, whole(of.bytes()), dst, &[args[1], args[0]]);
        if comparison == Comparison::Ne {
            self.lanewise("mvn", BYTES, dst, &[dst.into()]);
        }
    }

    /// The three instructions differ in the operand that they overwrite.
    fn blend(&mut self, dst: Reg, args: &[Source]) {
        let [mask, then, otherwise] = [0, 1, 2].map(|at| self.in_register(args[at]));
        let (mnemonic, second, third) = if dst == otherwise {
            ("bit", then, mask)
        } else if dst == then {
            ("bif", otherwise, mask)
        } else {
            self.load_into(dst, mask.into());
            ("bsl", then, otherwise)
        };
        self.emit(mnemonic, &[update(dst, BYTES), read(second, BYTES), read(third, BYTES)]);
    }

    fn shift(&mut self, op: Op, ty: Ty, dst: Reg, args: &[Source]) {
        let (lanes, signed) = (whole(ty.bytes()), ty.is_signed());
        let (mnemonic, amount) = match op {
            Op::ShlBy(amount) => ("shl", amount),
            // A right shift by zero has no encoding.
            Op::ShrBy(0) => return self.load_into(dst, args[0]),
            Op::ShrBy(amount) => (if signed { "sshr" } else { "ushr" }, amount),
            // By a register there are only left shifts, which take negative amounts.
            _ => {
                let negated = self.out.temporary(Class::Vector);
                self.lanewise("neg", lanes, negated, &args[1..]);
                let mnemonic = if signed { "sshl" } else { "ushl" };
                return self.lanewise(mnemonic, lanes, dst, &[args[0], negated.into()]);
            }
        };
        let value = read(self.in_register(args[0]), lanes);
        self.emit(mnemonic, &[write(dst, lanes), value, Operand::Imm(amount.into())]);
    }

    /// Counts in bytes, then adds neighbours until they fill a lane.
    fn count_ones(&mut self, ty: Ty, dst: Reg, args: &[Source]) {
        self.lanewise("cnt", BYTES, dst, args);
        for bytes in (0..ty.bytes().ilog2()).map(|power| 1 << power) {
            self.emit("uaddlp", &[write(dst, whole(2 * bytes)), read(dst, whole(bytes))]);
        }
    }

    fn multiply_low_halves(&mut self, dst: Reg, args: &[Source]) {
        let [x, y] = [args[0], args[1]].map(|source| {
            let halves = self.out.temporary(Class::Vector);
            self.pack(Ty::U64, Ty::U32, halves, source);
            read(halves, low_half(4))
        });
        self.emit("umull", &[write(dst, whole(8)), x, y]);
    }
}
