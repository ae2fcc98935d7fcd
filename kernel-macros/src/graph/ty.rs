//! The scalar types that a kernel computes with.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Ty {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

use Ty::*;

impl Ty {
    pub const NUMBERS: [Ty; 12] = [F32, F64, F16, Bf16, I8, U8, I16, U16, I32, U32, I64, U64];

    pub fn named(name: &str) -> Option<Ty> {
        Self::NUMBERS.into_iter().chain([Bool]).find(|ty| ty.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Bool => "bool",
            I8 => "i8",
            U8 => "u8",
            I16 => "i16",
            U16 => "u16",
            I32 => "i32",
            U32 => "u32",
            I64 => "i64",
            U64 => "u64",
            F16 => "f16",
            Bf16 => "bf16",
            F32 => "f32",
            F64 => "f64",
        }
    }

    pub fn bytes(self) -> usize {
        match self {
            Bool | I8 | U8 => 1,
            I16 | U16 | F16 | Bf16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }

    pub fn bits(self) -> u32 {
        self.bytes() as u32 * 8
    }

    pub fn integer(bytes: usize, signed: bool) -> Ty {
        let choices = if signed { [I8, I16, I32, I64] } else { [U8, U16, U32, U64] };
        choices[bytes.ilog2() as usize]
    }

    pub fn unsigned(self) -> Ty {
        Ty::integer(self.bytes(), false)
    }

    pub fn signed(self) -> Ty {
        Ty::integer(self.bytes(), true)
    }

    pub fn is_float(self) -> bool {
        matches!(self, F16 | Bf16 | F32 | F64)
    }

    pub fn is_half(self) -> bool {
        matches!(self, F16 | Bf16)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Bool
    }

    pub fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    /// Every bit of the type, set.
    pub fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The least and greatest values of an integer type.
    pub fn range(self) -> (i128, i128) {
        let half = i128::from(self.sign_bit());
        if self.is_signed() { (-half, half - 1) } else { (0, 2 * half - 1) }
    }

    /// The value of an integer of this type with these bits.
    pub fn integer_value(self, bits: u64) -> i128 {
        let negative = self.is_signed() && bits & self.sign_bit() != 0;
        i128::from(bits) - (i128::from(negative) << self.bits())
    }

    /// The value of an `f32` or `f64` with these bits.
    pub fn float_value(self, bits: u64) -> f64 {
        if self == F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
