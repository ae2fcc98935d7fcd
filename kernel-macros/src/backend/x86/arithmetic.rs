//! Selects the operations that act on each lane alone.

use super::features::{bitwise, integer, lanewise};
use super::halves::is_integer_only;
use super::memory::packed;
use super::{Selector, has_avx2, is_evex, opcode, read, update, write};
use crate::features::Features;
use crate::graph::lists::MapEach;
use crate::graph::{Comparison, Op, Rounding, Ty};
use crate::ir::{Class, LastUses, Reg, Source};
use crate::machine::{Opcode, Operand};
use crate::target::Target;

pub fn supports(target: Target, op: Op, ty: Ty) -> bool {
    let evex = is_evex(target);
    let has = |extension| target.extensions.contains(extension);
    let short_or_evex = ty.bytes() == 4 || evex;
    match op {
        Op::DotAdd(Ty::U8, Ty::I8) | Op::DotAdd(Ty::I16, Ty::I16) => {
            has(Features::AVX512VNNI) || has(Features::AVXVNNI)
        }
        Op::DotAdd(Ty::Bf16, Ty::Bf16) => has(Features::AVX512BF16),
        Op::MulAdd if ty == Ty::F16 => has(Features::AVX512FP16),
        Op::MulAdd | Op::Shl | Op::Shr if !has_avx2(target) => false,
        Op::And | Op::Or | Op::Xor | Op::Select | Op::Add | Op::Sub => true,
        Op::Extend(_) | Op::Pack(_) | Op::Unzip { .. } | Op::Swap(_) => true,
        Op::CastTowardZero => ty == Ty::F16,
        Op::Not => ty == Ty::Bool,
        Op::Compare(_, of) if of.is_float() || evex => true,
        Op::Compare(comparison, of) => {
            comparison == Comparison::Eq || (comparison == Comparison::Lt && of.is_signed())
        }
        Op::Cast(from) => ty.is_float() && (from == Ty::I32 || evex),
        Op::Mul | Op::Div | Op::MulAdd | Op::Sqrt | Op::Round(_) if ty.is_float() => true,
        Op::MinOrSecond | Op::MaxOrSecond | Op::Broadcast => true,
        Op::MulSub => supports(target, Op::MulAdd, ty),
        Op::RootEstimate(_) if !has_avx2(target) => false,
        Op::RootEstimate(bits) => ty == Ty::F32 && bits <= if evex { 14 } else { 11 },
        _ if ty.is_float() => false,
        Op::Shl | Op::ShlBy(_) | Op::MulLowHalves | Op::PairProducts | Op::Truncate => true,
        Op::Shr | Op::ShrBy(_) => short_or_evex || !ty.is_signed(),
        Op::Mul | Op::Min | Op::Max | Op::Abs => short_or_evex,
        Op::CountOnes => has(Features::AVX512VPOPCNTDQ),
        Op::Narrow => true,
        Op::TimesSign => has_avx2(target) && !evex,
        Op::CountOnesByTable | Op::BytePairProducts | Op::Lookup => has_avx2(target),
        _ => false,
    }
}

/// As the immediate of an instruction that rounds has it.
pub fn rounding_mode(rounding: Rounding) -> i64 {
    match rounding {
        Rounding::TiesEven => 0,
        Rounding::Down => 1,
        Rounding::TowardZero => 3,
    }
}

fn float(stem: &'static str, ty: Ty) -> Opcode {
    match ty {
        Ty::F16 => opcode(stem, "ph").needing(Features::AVX512FP16 | Features::AVX512BW),
        _ => opcode(stem, packed(ty.bytes())),
    }
}

impl Selector<'_> {
    pub(super) fn compute(&mut self, op: Op, ty: Ty, dst: Reg, args: &[Source]) {
        match op {
            _ if !self.avx2 && self.bytes > 16 && is_integer_only(op, ty) => {
                self.by_halves(op, ty, dst, args);
            }
            Op::Literal(0) => self.emit(bitwise("vxor", "ps"), &[write(dst, "xmm"); 3]),
            Op::MulAdd | Op::MulSub => self.multiply_add(op, ty, dst, args),
            Op::DotAdd(element, _) => self.dot_add(element, dst, args),
            Op::CountOnesByTable => self.count_ones_by_table(ty, dst, args[0]),
            Op::Compare(comparison, of) => self.compare(comparison, of, dst, args),
            Op::Select => self.blend(ty, dst, args),
            Op::And | Op::Or | Op::Xor | Op::Not if ty == Ty::Bool => self.logic(op, dst, args),
            Op::Extend(from) => self.extend(from, ty, dst, args[0]),
            Op::Pack(from) => self.pack(from, ty, dst, args[0]),
            Op::CastTowardZero => self.pack_to_f16(dst, args[0], Rounding::TowardZero),
            Op::Unzip { unit, odd } => self.unzip(unit, odd, ty, dst, args),
            Op::Swap(bytes) => self.swap(bytes, dst, args[0]),
            Op::Broadcast => self.broadcast(dst, args[0]),
            _ => self.plain(op, ty, dst, args),
        }
    }

    /// An operation that is one instruction of the form `dst, [left,] last [, immediate]`.
    fn plain(&mut self, op: Op, ty: Ty, dst: Reg, args: &[Source]) {
        let mut operands = vec![write(dst, self.full())];
        match *args {
            [only] if matches!(op, Op::ShlBy(_) | Op::ShrBy(_)) => {
                operands.push(self.register_operand(only));
            }
            [only] => operands.push(self.last_operand(only, ty.bytes())),
            // This one cannot broadcast from memory.
            [left, right] if op == Op::PairProducts => {
                operands.extend(self.pair(true, [left, right], Ty::I16));
            }
            [left, right] => operands.extend(self.pair(op.commutes(), [left, right], ty)),
            _ => unreachable!("{op:?} has one operand or two"),
        }
        const NO_INEXACT_FLAG: i64 = 8;
        let immediate = match op {
            Op::Round(rounding) => Some(NO_INEXACT_FLAG | rounding_mode(rounding)),
            Op::ShlBy(amount) | Op::ShrBy(amount) => Some(amount.into()),
            _ => None,
        };
        operands.extend(immediate.map(Operand::Imm));
        self.emit(self.opcode(op, ty), &operands);
    }

    /// Two operands, in the order that leaves one in memory if the operation allows it.
    pub(super) fn pair(
        &mut self,
        commutes: bool,
        [left, right]: [Source; 2],
        ty: Ty,
    ) -> [Operand; 2] {
        let exchange = commutes && matches!(right, Source::Reg(_));
        let exchange = exchange && self.folded(left, ty.bytes()).is_some();
        let (left, right) = if exchange { (right, left) } else { (left, right) };
        [self.register_operand(left), self.last_operand(right, ty.bytes())]
    }

    fn opcode(&self, op: Op, ty: Ty) -> Opcode {
        let (is_float, signed, bytes) = (ty.is_float(), ty.is_signed(), ty.bytes());
        let (float, int) = (|stem| float(stem, ty), |stem| lanewise(stem, bytes));
        match op {
            Op::Add if is_float => float("vadd"),
            Op::Sub if is_float => float("vsub"),
            Op::Mul if is_float => float("vmul"),
            Op::Div => float("vdiv"),
            Op::Sqrt => float("vsqrt"),
            Op::RootEstimate(_) => float(if self.evex { "vrsqrt14" } else { "vrsqrt" }),
            Op::MinOrSecond => float("vmin"),
            Op::MaxOrSecond => float("vmax"),
            Op::Round(_) => float(if self.evex { "vrndscale" } else { "vround" }),
            Op::And => bitwise("vand", packed(bytes)),
            Op::Or => bitwise("vor", packed(bytes)),
            Op::Xor => bitwise("vxor", packed(bytes)),
            Op::Add => int("vpadd"),
            Op::Sub => int("vpsub"),
            Op::Mul if bytes == 8 => int("vpmull").needing(Features::AVX512DQ),
            Op::Mul => int("vpmull"),
            Op::Abs => int("vpabs"),
            Op::Min => int(if signed { "vpmins" } else { "vpminu" }),
            Op::Max => int(if signed { "vpmaxs" } else { "vpmaxu" }),
            Op::Shl => int("vpsllv").needing(Features::AVX2),
            Op::Shr => int(if signed { "vpsrav" } else { "vpsrlv" }).needing(Features::AVX2),
            Op::ShlBy(_) => int("vpsll"),
            Op::ShrBy(_) => int(if signed { "vpsra" } else { "vpsrl" }),
            Op::CountOnes => int("vpopcnt").needing(Features::AVX512VPOPCNTDQ),
            Op::MulLowHalves => int("vpmulud"),
            Op::PairProducts => integer("vpmaddwd", "", 2),
            Op::BytePairProducts => integer("vpmaddubsw", "", 1),
            Op::TimesSign => int("vpsign"),
            Op::Narrow => integer("vpackss", if bytes == 2 { "dw" } else { "wb" }, bytes),
            Op::Lookup => integer("vpshufb", "", 1),
            Op::Truncate => "vcvttps2dq".into(),
            Op::Cast(Ty::I32) => float("vcvtdq2"),
            Op::Cast(Ty::U32) => float("vcvtudq2"),
            Op::Cast(Ty::I64) => float("vcvtqq2").needing(Features::AVX512DQ),
            Op::Cast(Ty::U64) => float("vcvtuqq2").needing(Features::AVX512DQ),
            _ => unreachable!("{op:?} on {ty} was not legalised"),
        }
    }

    /// The instruction overwrites an operand: the addend in form 231, and otherwise a factor. Form 213 can
    /// have the addend in memory, and 132 the other factor.
    fn multiply_add(&mut self, op: Op, ty: Ty, dst: Reg, args: &[Source]) {
        let (in_place, [x, y, addend]) = (Source::Reg(dst), [args[0], args[1], args[2]]);
        let overwritten = if addend == in_place {
            addend
        } else {
            let cheapest = [addend, x, y].into_iter().min_by_key(|&it| match it {
                _ if it == in_place => 0,
                _ if self.is_free_to_overwrite(it, ty) => 1,
                Source::Reg(_) => 2,
                _ => 3,
            });
            cheapest.expect("there are three operands")
        };
        let other = if x == overwritten { y } else { x };
        // The order of the operands is the end of the instruction's name.
        let (stems, rest) = match addend {
            _ if addend == overwritten => (["vfmadd231", "vfmsub231"], [x, y]),
            Source::Reg(_) if self.folded(other, ty.bytes()).is_some() => {
                (["vfmadd132", "vfmsub132"], [addend, other])
            }
            _ => (["vfmadd213", "vfmsub213"], [other, addend]),
        };
        let rest = rest.map_each(|it| if it == overwritten { in_place } else { it });
        let [second, third] = self.pair(addend == overwritten, rest, ty);
        if overwritten != in_place {
            self.load_into(dst, overwritten);
        }
        let stem = if op == Op::MulSub { stems[1] } else { stems[0] };
        let features = if ty == Ty::F16 { Features::NONE } else { Features::FMA };
        self.emit(float(stem, ty).needing(features), &[update(dst, self.full()), second, third]);
    }

    /// Whether it is a register that nothing needs again, or must be loaded into a new one anyway.
    fn is_free_to_overwrite(&self, source: Source, ty: Ty) -> bool {
        let Source::Reg(reg) = source else { return self.folded(source, ty.bytes()).is_none() };
        self.last_uses.get_or_init(|| LastUses::new(self.routine)).ends_at(reg, self.position)
    }

    fn compare(&mut self, comparison: Comparison, of: Ty, dst: Reg, args: &[Source]) {
        let result = write(dst, if self.evex { "k" } else { self.full() });
        let commutes = Op::Compare(comparison, of).commutes();
        if of.is_integer() && !self.evex {
            let [left, right] = self.pair(commutes, [args[1], args[0]], of);
            let stem = if comparison == Comparison::Eq { "vpcmpeq" } else { "vpcmpgt" };
            return self.emit(lanewise(stem, of.bytes()), &[result, left, right]);
        }
        // Floats and integers number these alike. Only `Ne` holds for a NaN, as in Rust.
        let predicate = match comparison {
            Comparison::Eq => 0,
            Comparison::Lt => 1,
            Comparison::Le => 2,
            Comparison::Ne => 4,
        };
        let opcode = match of {
            _ if of.is_float() => float("vcmp", of),
            _ if of.is_signed() => lanewise("vpcmp", of.bytes()),
            _ => lanewise("vpcmpu", of.bytes()),
        };
        let [left, right] = self.pair(commutes, [args[0], args[1]], of);
        self.emit(opcode, &[result, left, right, Operand::Imm(predicate)]);
    }

    fn blend(&mut self, ty: Ty, dst: Reg, args: &[Source]) {
        let (mask, full) = (self.in_register(args[0]), self.full());
        let [otherwise, then] = self.pair(false, [args[2], args[1]], ty);
        if self.evex {
            let operands = [write(dst, full), read(mask, "{k}"), otherwise, then];
            self.emit(opcode("vblendm", packed(ty.bytes())), &operands);
        } else {
            let operands = [write(dst, full), otherwise, then, read(mask, full)];
            self.emit(opcode("vblendv", packed(ty.bytes())), &operands);
        }
    }

    fn logic(&mut self, op: Op, dst: Reg, args: &[Source]) {
        if self.evex {
            let stem = match op {
                Op::And => "kand",
                Op::Or => "kor",
                Op::Xor => "kxor",
                _ => "knot",
            };
            let mut operands = vec![write(dst, "k")];
            operands.extend(args.iter().map(|&arg| self.register_operand(arg)));
            self.emit(opcode(stem, "w"), &operands);
        } else if op == Op::Not {
            const ALWAYS: i64 = 15;
            let (mask, ones) = (self.register_operand(args[0]), self.out.temporary(Class::Vector));
            self.emit("vcmpps", &[write(ones, self.full()), mask, mask, Operand::Imm(ALWAYS)]);
            self.plain(Op::Xor, Ty::U32, dst, &[args[0], ones.into()]);
        } else {
            self.plain(op, Ty::U32, dst, args);
        }
    }
}
