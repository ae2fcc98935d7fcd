//! The IR that schedules write and backends read: a list of instructions over as many virtual
//! registers as they like. Registers may be assigned more than once.

mod builder;
mod evaluate;
mod last_use;
mod pool;

pub use builder::Builder;
pub use evaluate::{Order, Values};
pub use last_use::LastUses;
pub use pool::{Constant, Pool};

use crate::graph::{Op, Ty};
use crate::target::{Isa, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A 64-bit integer or pointer.
    Scalar,
    Vector,
    /// One bit a lane, on targets that have such registers.
    Mask,
    /// Room in memory for one register of any class. Only spilling makes these.
    Slot,
}

impl Class {
    pub const REGISTERS: [Class; 3] = [Class::Scalar, Class::Vector, Class::Mask];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reg {
    pub id: usize,
    pub class: Class,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label(pub usize);

/// `base + index * scale + offset`, in bytes. The scale is 1, 2, 4 or 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Reg,
    pub index: Option<(Reg, u8)>,
    pub offset: i64,
}

/// A scalar operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Int {
    Reg(Reg),
    Imm(i64),
    /// 64 bits in memory.
    At(Address),
}

/// Consecutive elements in memory, which a register holds packed from its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    pub address: Address,
    pub element_bytes: usize,
    pub elements: usize,
    /// From [`Inst::Tail`]: only so many of the elements exist. The rest load as zero.
    pub tail: Option<Reg>,
}

/// A vector operand. A backend folds it into its instruction, or else loads it first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Reg(Reg),
    Run(Run),
    /// A run with a tail, whose missing elements are copies of its first. Arithmetic on them
    /// raises no floating-point flag that the first does not, where zeros might: `0 × ∞` is invalid.
    Padded(Run),
    /// One element of this many bytes, repeated.
    Splat(Address, usize),
}

/// A comparison of scalars, signed unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Equal,
    NotEqual,
    Less,
    AtLeast,
    Greater,
    AtMost,
    AtLeastUnsigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntOp {
    Add,
    Sub,
    Mul,
    And,
}

/// Which cache a prefetch fills.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locality {
    L1,
    L2,
    /// The nearest, for a line that is about to be written.
    Write,
}

impl Locality {
    /// Where a table's upcoming rows go. L2 has room for more outstanding misses, but Zen 5's L1 has enough.
    pub fn of_indexed_rows(target: Target) -> Self {
        if target.isa == Isa::Avx512 { Locality::L1 } else { Locality::L2 }
    }
}

#[derive(Clone, Debug)]
pub enum Inst {
    Label(Label),
    /// Aligns the head of a hot loop.
    Align,
    Jump(Label),
    Branch {
        condition: Condition,
        /// Not an immediate. In memory, it is compared with one.
        left: Int,
        right: Int,
        to: Label,
    },
    /// Branches if a truth value holds in any lane.
    BranchIfAny {
        mask: Reg,
        to: Label,
    },

    Set {
        dst: Reg,
        value: Int,
    },
    Int {
        op: IntOp,
        dst: Reg,
        left: Reg,
        right: Int,
    },
    /// Loads 32 bits and extends their sign.
    LoadI32 {
        dst: Reg,
        from: Address,
    },
    StoreInt {
        to: Address,
        value: Reg,
    },
    /// Never faults, whatever the address.
    Prefetch {
        address: Address,
        locality: Locality,
    },

    /// The instructions written after this one use only so many bytes of each vector register,
    /// from 16 up to the target's. The rest of what they write is unspecified.
    VectorBytes(usize),
    /// Prepares to touch only the first `count` elements of a [`Run`]: at least one, at most all.
    Tail {
        dst: Reg,
        count: Int,
    },
    Move {
        dst: Reg,
        from: Source,
    },
    Store {
        to: Run,
        value: Reg,
    },
    /// As `Store`, but past the caches where the target can. The run is whole, and its address and its
    /// length are multiples of 16 bytes. Whoever calls the routine must fence.
    Stream {
        to: Run,
        value: Reg,
    },
    /// `dst` may also be an operand.
    Compute {
        op: Op,
        ty: Ty,
        dst: Reg,
        args: Vec<Source>,
    },
}

/// One assembly routine.
pub struct Routine {
    pub target: Target,
    /// The registers that hold its pointer arguments on entry.
    pub arguments: Vec<Reg>,
    /// The register that points at the [`Pool`] on entry.
    pub pool: Reg,
    pub insts: Vec<Inst>,
    /// How many registers and labels are in use.
    pub regs: usize,
    pub labels: usize,
}

impl Reg {
    pub fn at(self, offset: usize) -> Address {
        Address { base: self, index: None, offset: offset as i64 }
    }

    pub fn indexed(self, index: Reg, scale: u8) -> Address {
        Address { base: self, index: Some((index, scale)), offset: 0 }
    }
}

impl Run {
    /// The run as an operand, [padded](Source::Padded) if it is partial.
    pub fn padded(self) -> Source {
        if self.tail.is_some() { Source::Padded(self) } else { Source::Run(self) }
    }
}

impl Address {
    pub fn plus(self, bytes: usize) -> Address {
        Address { offset: self.offset + bytes as i64, ..self }
    }
}

impl From<Reg> for Int {
    fn from(reg: Reg) -> Int {
        Int::Reg(reg)
    }
}

impl From<usize> for Int {
    fn from(value: usize) -> Int {
        Int::Imm(value as i64)
    }
}

impl From<Address> for Int {
    fn from(address: Address) -> Int {
        Int::At(address)
    }
}

impl From<Reg> for Source {
    fn from(reg: Reg) -> Source {
        Source::Reg(reg)
    }
}
