//! Virtual registers, with operators for the unsigned, wrapping arithmetic of addresses.

use std::fmt::{self, Display};
use std::ops;

use super::code::{Address, Code};
use crate::graph::Ty;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Predicate,
    /// Only for converting an `f16`.
    B16,
    B32,
    B64,
}

#[derive(Clone, Copy)]
pub struct Reg<'c> {
    code: &'c Code,
    pub class: Class,
    number: usize,
}

impl Class {
    pub const ALL: [Class; 4] = [Class::Predicate, Class::B16, Class::B32, Class::B64];

    /// Where a value of `ty` is kept. One of under 32 bits is extended: by its sign if it is a
    /// signed integer, and by zeros otherwise.
    pub fn of(ty: Ty) -> Class {
        match ty {
            Ty::Bool => Class::Predicate,
            _ if ty.bytes() == 8 => Class::B64,
            _ => Class::B32,
        }
    }

    pub fn prefix(self) -> &'static str {
        ["%p", "%h", "%r", "%d"][self as usize]
    }

    pub fn bits(self) -> &'static str {
        ["pred", "b16", "b32", "b64"][self as usize]
    }

    pub fn unsigned(self) -> &'static str {
        ["pred", "u16", "u32", "u64"][self as usize]
    }
}

/// The type that fills the register in which a number of type `ty` is kept.
pub fn word(ty: Ty) -> Ty {
    Ty::integer(ty.bytes().max(4), false)
}

impl<'c> Reg<'c> {
    pub fn new(code: &'c Code, class: Class, number: usize) -> Self {
        Self { code, class, number }
    }

    pub fn code(self) -> &'c Code {
        self.code
    }

    pub fn set(self, value: impl Display) {
        self.code.emit(&format!("mov.{}", self.class.bits()), &[&self, &value]);
    }

    /// A new register with the same value, for a loop to change.
    pub fn copy(self) -> Self {
        self.code.value(self.class, self)
    }

    /// Extends with zeros, or keeps the low bits.
    pub fn resize(self, class: Class) -> Self {
        if class == self.class {
            return self;
        }
        let opcode = format!("cvt.{}.{}", class.unsigned(), self.class.unsigned());
        self.code.compute(class, &opcode, &[&self])
    }

    pub fn wide(self) -> Self {
        self.resize(Class::B64)
    }

    pub fn narrow(self) -> Self {
        self.resize(Class::B32)
    }

    pub fn min(self, other: impl Display) -> Self {
        self.arithmetic("min", other)
    }

    pub fn div_rem(self, by: Self) -> [Self; 2] {
        let quotient = self.arithmetic("div", by);
        [quotient, self - quotient * by]
    }

    pub fn eq(self, other: impl Display) -> Self {
        self.compare("eq", other)
    }

    pub fn ne(self, other: impl Display) -> Self {
        self.compare("ne", other)
    }

    pub fn lt(self, other: impl Display) -> Self {
        self.compare("lt", other)
    }

    pub fn ge(self, other: impl Display) -> Self {
        self.compare("ge", other)
    }

    /// `if self { then } else { otherwise }`.
    pub fn select(self, then: Self, otherwise: impl Display) -> Self {
        let opcode = format!("selp.{}", then.class.bits());
        self.code.compute(then.class, &opcode, &[&then, &otherwise, &self])
    }

    pub fn global(self) -> Address<'c> {
        Address::new("global", self)
    }

    pub fn shared(self) -> Address<'c> {
        Address::new("shared", self)
    }

    /// `opcode`, given whole, on this register and `others`, into one of the same class.
    pub fn apply(self, opcode: &str, others: &[&dyn Display]) -> Self {
        self.code.compute(self.class, opcode, &[&[&self as &dyn Display], others].concat())
    }

    fn arithmetic(self, name: &str, other: impl Display) -> Self {
        self.apply(&format!("{name}.{}", self.class.unsigned()), &[&other])
    }

    fn bitwise(self, name: &str, other: impl Display) -> Self {
        self.apply(&format!("{name}.{}", self.class.bits()), &[&other])
    }

    fn compare(self, relation: &str, other: impl Display) -> Self {
        let opcode = format!("setp.{relation}.{}", self.class.unsigned());
        self.code.compute(Class::Predicate, &opcode, &[&self, &other])
    }
}

impl Display for Reg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.class.prefix(), self.number)
    }
}

/// Each operator takes a register of the same class or a number. Shifts take 32-bit amounts.
macro_rules! operators {
    ($($operator:ident $method:ident => $kind:ident $name:literal,)*) => {$(
        impl<T: Display> ops::$operator<T> for Reg<'_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.$kind($name, other)
            }
        }
    )*};
}

operators! {
    Add add => arithmetic "add",
    Sub sub => arithmetic "sub",
    Mul mul => arithmetic "mul.lo",
    Shr shr => arithmetic "shr",
    Shl shl => bitwise "shl",
    BitAnd bitand => bitwise "and",
    BitOr bitor => bitwise "or",
    BitXor bitxor => bitwise "xor",
}

// `ptxas` divides in full even by a constant, so powers of two are reduced here.
impl ops::Div<usize> for Reg<'_> {
    type Output = Self;

    fn div(self, by: usize) -> Self {
        if by.is_power_of_two() {
            self.arithmetic("shr", by.ilog2())
        } else {
            self.arithmetic("div", by)
        }
    }
}

impl ops::Rem<usize> for Reg<'_> {
    type Output = Self;

    fn rem(self, by: usize) -> Self {
        if by.is_power_of_two() { self & (by - 1) } else { self.arithmetic("rem", by) }
    }
}

impl ops::Not for Reg<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.apply(&format!("not.{}", self.class.bits()), &[])
    }
}
