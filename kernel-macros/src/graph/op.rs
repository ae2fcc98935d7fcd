//! The operations of the expression graph. Each acts on one lane, unless it says otherwise.

use super::Ty;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A parameter of the function, by position.
    Input(usize),
    /// A value that the compiler knows, as bits.
    Literal(u64),
    /// A constant that rustc evaluates: an index into the function's named constants.
    Named(usize),
    /// As a constant, but given at run time: a microkernel's parameter, counted from its fourth.
    Parameter(usize),

    Add,
    Sub,
    Mul,
    Div,
    /// `a * b + c`, rounded once.
    MulAdd,
    Neg,
    Abs,
    /// As Rust's: a NaN operand is ignored.
    Min,
    Max,
    CopySign,
    Sqrt,
    Round(Rounding),

    And,
    Or,
    Xor,
    Not,
    /// Shifts mask their amount in the source graph, and may assume it in range once legalised.
    Shl,
    Shr,
    CountOnes,

    /// Compares two values of the given type.
    Compare(Comparison, Ty),
    /// `if a { b } else { c }`.
    Select,
    /// Rust's `as`, from the given type.
    Cast(Ty),
    /// From `f32` to a half float, as the last operation before a store. A finite number stays finite.
    CastTowardZero,
    /// The same bits, from the given type of equal size.
    Bitcast(Ty),
    /// One number from all of a row's elements.
    Reduce(Reduction),
    /// The number of a row's elements.
    Width,
    /// A row with its elements in another order.
    Exchange(Exchange),

    // The rest appear only in legalised graphs and schedules.
    ShlBy(u32),
    ShrBy(u32),
    /// `if a < b { a } else { b }`: equal to `Min` when `b` is not NaN.
    MinOrSecond,
    MaxOrSecond,
    /// Equal to `Min` unless an operand is a signalling NaN, which gives a quiet one.
    MinOfQuiet,
    MaxOfQuiet,
    /// The full product of the low 32 bits of two 64-bit lanes.
    MulLowHalves,
    /// `c` plus the products of the elements, of these types, that fill a lane of `a` and of `b`.
    /// Integers never saturate; floats may round in any order and flush denormals.
    DotAdd(Ty, Ty),
    /// The sum of the products of the two `i16`s in a lane of `a` and of `b`.
    PairProducts,
    /// The sum of the products of two `u8`s of `a` and two `i8`s of `b`, which must fit an `i16`.
    BytePairProducts,
    /// The products of the `i8`s in one half of `a` and of `b`, as `i16`s, plus `c` if there is one.
    ByteProducts {
        high: bool,
    },
    /// Each byte of `a`, times the sign of that of `b`.
    TimesSign,
    /// Across lanes, in a register of 16 bytes: those of `a` and then those of `b`, at half their width,
    /// which they fit.
    Narrow,
    /// The sum of the two `i16`s in a lane.
    PairSums,
    /// For each byte of `b`, which is below 16, that entry of the same 16 bytes of `a`.
    Lookup,
    /// `a * b + c` in 32 bits, for `i16`s packed at the start of `a` and `b`.
    WideMulAdd,
    /// As `CountOnes`, in several instructions, but fewer than shifts and masks would take.
    CountOnesByTable,
    /// `f32` to `i32` toward zero; any result when out of range.
    Truncate,
    /// Widens elements of the given type, packed at the start of the register, into lanes.
    Extend(Ty),
    /// Narrows lanes of the given type and packs them at the start of the register. Floats
    /// round to nearest; integers keep their low bits.
    Pack(Ty),
    /// Across lanes: the even or odd units of `a`, then those of `b`.
    Unzip {
        unit: Unit,
        odd: bool,
    },
    /// Across lanes: exchanges each run of this many bytes with its neighbour.
    Swap(usize),
    /// Across lanes: the first `f32`, in all of them.
    Broadcast,
    /// `1 / sqrt(a)`, right to this many bits. No target need have it.
    RootEstimate(u32),
    /// `a * b - c`, rounded once. A target needs it only if it has a [`Op::RootEstimate`].
    MulSub,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rounding {
    TiesEven,
    Down,
    TowardZero,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    /// These ignore NaNs, and a zero may come out with either sign.
    Max,
    Min,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exchange {
    Pairs,
    Halves,
}

/// `>` and `>=` are these with their operands exchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
}

/// What [`Op::Unzip`] moves. Most shuffles are cheap only inside 128-bit blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    /// Lanes, within each block.
    Lane,
    /// Whole blocks.
    Block,
}

impl Reduction {
    /// What it gives for no elements.
    pub fn identity(self) -> f32 {
        match self {
            Reduction::Sum => 0.0,
            Reduction::Max => f32::NEG_INFINITY,
            Reduction::Min => f32::INFINITY,
        }
    }
}

impl Op {
    pub fn is_constant(self) -> bool {
        matches!(self, Op::Literal(_) | Op::Named(_))
    }

    /// Whether the first two operands may be exchanged.
    pub fn commutes(self) -> bool {
        use Op::*;
        matches!(
            self,
            Add | Mul
                | MulAdd
                | Min
                | Max
                | And
                | Or
                | Xor
                | MulLowHalves
                | PairProducts
                | Compare(Comparison::Eq | Comparison::Ne, _)
        )
    }
}
