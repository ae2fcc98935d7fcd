//! Rust's `as` between lanes: saturating, rounded once, and zero for NaN.

use super::{Legal, Legalizer};
use crate::graph::lists::MapEach;
use crate::graph::{Comparison, Id, Op, Rounding, Ty};

/// 1.5 × 2⁵². Near it, consecutive `f64`s are consecutive integers with consecutive bits.
const INTEGER_BIAS: f64 = 6_755_399_441_055_744.0;
const TWO_TO_32: f64 = 4_294_967_296.0;

impl Legalizer {
    pub(super) fn cast(&mut self, value: Id, from: Ty, to: Ty) -> Legal {
        match (from.is_float(), to.is_float()) {
            (true, true) if to.bytes() >= from.bytes() => Ok(value),
            (true, true) => {
                let packed = self.pack(value, to)?;
                self.unpack(packed, to)
            }
            (true, false) => self.float_to_integer(value, to),
            (false, true) => self.integer_to_float(value, from, to),
            (false, false) => {
                let (source, destination) = (from.range(), to.range());
                let fits = destination.0 <= source.0 && source.1 <= destination.1;
                if fits { Ok(value) } else { self.wrap(value, to) }
            }
        }
    }

    /// The upper half of each `f32`, rounded to nearest even, with NaNs kept.
    pub(super) fn round_to_bf16(&mut self, single: Id) -> Legal {
        let ty = Ty::U32;
        let upper = self.emit(Op::ShrBy(16), ty, &[single])?;
        let odd = self.with_bits(Op::And, ty, upper, 1)?;
        let bias = self.with_bits(Op::Add, ty, odd, 0x7fff)?;
        let biased = self.emit(Op::Add, ty, &[single, bias])?;
        let rounded = self.emit(Op::ShrBy(16), ty, &[biased])?;
        let quiet = self.with_bits(Op::Or, ty, upper, 0x40)?;
        let is_nan = self.compare(Comparison::Ne, Ty::F32, single, single)?;
        self.emit(Op::Select, ty, &[is_nan, quiet, rounded])
    }

    /// As [`pack`](Self::pack) into half floats, but with the rounding of [`Op::CastTowardZero`]. Any NaN is quiet.
    pub fn pack_toward_zero(&mut self, value: Id, to: Ty) -> Legal {
        let single = self.pack(value, Ty::F32)?;
        if self.supports(Op::CastTowardZero, to) {
            return self.emit(Op::CastTowardZero, to, &[single]);
        } else if to == Ty::Bf16 {
            let upper = self.emit(Op::ShrBy(16), Ty::U32, &[single])?;
            return self.emit(Op::Pack(Ty::U32), Ty::U16, &[upper]);
        }
        // Each kind of number is made one that `f16` has exactly.
        let (ty, least) = (Ty::F32, 0.5f64.powi(24));
        let normal = self.with_bits(Op::And, Ty::U32, single, !0x1fff)?;
        let steps = self.with_float(Op::Mul, ty, single, least.recip())?;
        let steps = self.emit(Op::Round(Rounding::TowardZero), ty, &[steps])?;
        let subnormal = self.with_float(Op::Mul, ty, steps, least)?;
        let [least_normal, greatest, infinity] =
            [1024.0 * least, 65504.0, f64::INFINITY].map_each(|it| self.graph.float(ty, it));
        let magnitude = self.emit(Op::Abs, ty, &[single])?;
        let saturated = self.emit(Op::CopySign, ty, &[greatest, single])?;
        let mut exact = normal;
        for (limit, below) in [(infinity, saturated), (greatest, normal), (least_normal, subnormal)]
        {
            let is_below = self.compare(Comparison::Lt, ty, magnitude, limit)?;
            exact = self.emit(Op::Select, ty, &[is_below, below, exact])?;
        }
        self.emit(Op::Pack(ty), to, &[exact])
    }

    fn float_to_integer(&mut self, value: Id, to: Ty) -> Legal {
        let (float, lane) = (self.lane_type(Ty::F32), self.lane_type(to));
        if to.bytes() == self.lane_bytes && self.supports(Op::Cast(float), to) {
            return self.emit(Op::Cast(float), to, &[value]);
        }
        let (least, greatest) = to.range();
        if to.bytes() < self.lane_bytes && self.supports(Op::Cast(float), lane) {
            let wide = self.emit(Op::Cast(float), lane, &[value])?;
            let raised = self.with_bits(Op::Max, lane, wide, least as u64)?;
            return self.with_bits(Op::Min, lane, raised, greatest as u64);
        }
        let mut number = value;
        if to.is_signed() {
            let is_nan = self.compare(Comparison::Ne, float, value, value)?;
            let zero = self.graph.bits(float, 0);
            number = self.emit(Op::Select, float, &[is_nan, zero, value])?;
        }
        number = self.with_float(Op::MaxOrSecond, float, number, least as f64)?;
        if to.bytes() < self.lane_bytes {
            number = self.with_float(Op::MinOrSecond, float, number, greatest as f64)?;
            return self.truncate(number, to);
        }
        // The greatest integer of a lane is not a float of that lane, so it cannot be clamped to.
        let truncated = self.truncate(number, to)?;
        let limit = self.graph.float(float, (greatest + 1) as f64);
        let overflows = self.compare(Comparison::Le, float, limit, number)?;
        let greatest = self.graph.bits(lane, greatest as u64);
        self.emit(Op::Select, lane, &[overflows, greatest, truncated])
    }

    /// Rounds toward zero a float that is in the range of `to`.
    fn truncate(&mut self, number: Id, to: Ty) -> Legal {
        if self.lane_bytes == 4 {
            let mut signed = number;
            if to == Ty::U32 {
                let half = self.graph.float(Ty::F32, TWO_TO_32 / 2.0);
                let is_large = self.compare(Comparison::Le, Ty::F32, half, number)?;
                let wrapped = self.with_float(Op::Sub, Ty::F32, number, TWO_TO_32)?;
                signed = self.emit(Op::Select, Ty::F32, &[is_large, wrapped, number])?;
            }
            return self.emit(Op::Truncate, Ty::I32, &[signed]);
        }
        let whole = self.emit(Op::Round(Rounding::TowardZero), Ty::F64, &[number])?;
        if to.bytes() < 8 {
            return self.small_float_to_integer(whole);
        }
        let scaled = self.with_float(Op::Mul, Ty::F64, whole, 1.0 / TWO_TO_32)?;
        let high = self.emit(Op::Round(Rounding::Down), Ty::F64, &[scaled])?;
        let rest = self.with_float(Op::Mul, Ty::F64, high, TWO_TO_32)?;
        let low = self.emit(Op::Sub, Ty::F64, &[whole, rest])?;
        let (high, low) = (self.small_float_to_integer(high)?, self.small_float_to_integer(low)?);
        let high = self.emit(Op::ShlBy(32), Ty::I64, &[high])?;
        self.emit(Op::Or, Ty::I64, &[high, low])
    }

    fn small_float_to_integer(&mut self, whole: Id) -> Legal {
        let biased = self.with_float(Op::Add, Ty::F64, whole, INTEGER_BIAS)?;
        self.with_bits(Op::Sub, Ty::I64, biased, INTEGER_BIAS.to_bits())
    }

    fn small_integer_to_float(&mut self, integer: Id) -> Legal {
        let biased = self.with_bits(Op::Add, Ty::I64, integer, INTEGER_BIAS.to_bits())?;
        self.with_float(Op::Sub, Ty::F64, biased, INTEGER_BIAS)
    }

    fn integer_to_float(&mut self, mut value: Id, from: Ty, to: Ty) -> Legal {
        let (float, lane) = (self.lane_type(to), self.lane_type(from));
        if from.bytes() == 8 && to == Ty::F32 {
            value = self.round_to_odd(value, from)?;
        }
        let number = if self.supports(Op::Cast(lane), float) {
            self.emit(Op::Cast(lane), float, &[value])?
        } else if self.lane_bytes == 8 && from.bytes() < 8 {
            self.small_integer_to_float(value)?
        } else {
            self.convert_by_halves(value, lane, float)?
        };
        self.cast(number, float, to)
    }

    /// Each half converts exactly, so only their sum rounds.
    fn convert_by_halves(&mut self, value: Id, from: Ty, float: Ty) -> Legal {
        let half = from.bits() / 2;
        let high = self.emit(Op::ShrBy(half), from, &[value])?;
        let low = self.with_bits(Op::And, from, value, from.ones() >> half)?;
        let [high, low] = [high, low].map_each(|part| match float {
            Ty::F32 => self.emit(Op::Cast(Ty::I32), float, &[part]),
            _ => self.small_integer_to_float(part),
        });
        let high = self.with_float(Op::Mul, float, high?, (1u64 << half) as f64)?;
        self.emit(Op::Add, float, &[high, low?])
    }

    /// Folds the bits that an `f64` would round away into one, so that the way to `f32` rounds once.
    fn round_to_odd(&mut self, value: Id, ty: Ty) -> Legal {
        const LOST: u64 = 0x7ff;
        let lost = self.with_bits(Op::And, ty, value, LOST)?;
        let sticky = self.with_bits(Op::Add, ty, lost, LOST)?;
        let marked = self.emit(Op::Or, ty, &[value, sticky])?;
        let odd = self.with_bits(Op::And, ty, marked, !LOST)?;
        let magnitude = if ty.is_signed() { self.emit(Op::Abs, ty, &[value])? } else { value };
        let limit = self.graph.bits(Ty::U64, 1 << f64::MANTISSA_DIGITS);
        let is_exact = self.compare(Comparison::Lt, Ty::U64, magnitude, limit)?;
        self.emit(Op::Select, ty, &[is_exact, value, odd])
    }
}
