//! Machine instructions as data: what a backend selects, the allocator rewrites and the
//! backend prints.

use crate::features::Features;
use crate::ir::{Address, Class, Label, Pool, Reg, Routine};
use crate::target::Target;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// Read, then written.
    Update,
}

/// How an operand is spelled. Only its backend gives it meaning.
pub type Form = &'static str;

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Reg(Reg, Access, Form),
    Memory(Address, Form),
    Imm(i64),
    Label(Label),
}

pub fn read(reg: Reg, form: Form) -> Operand {
    Operand::Reg(reg, Access::Read, form)
}

pub fn write(reg: Reg, form: Form) -> Operand {
    Operand::Reg(reg, Access::Write, form)
}

pub fn update(reg: Reg, form: Form) -> Operand {
    Operand::Reg(reg, Access::Update, form)
}

/// What the allocator needs to know of an instruction besides its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// Copies its second operand to its first, and vanishes if they share a register.
    Copy,
    /// Stores its register in this slot. The address is the frame's, until slots are assigned.
    Spill(Reg),
    /// Loads its register from this slot, likewise.
    Reload(Reg),
    Label(Label),
    Jump(Label),
    Branch(Label),
}

/// An operation of the machine. Its mnemonic is only ever printed: passes go by the other fields.
#[derive(Clone, Copy, Debug)]
pub struct Opcode {
    /// In two parts, since most are a stem and a type suffix.
    pub mnemonic: [&'static str; 2],
    pub kind: Kind,
    /// Beyond what its tier and the width of its registers need.
    pub features: Features,
}

/// The operations that some pass looks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Other,
    /// Adds or subtracts scalars, so its flags can serve a branch.
    ScalarSum,
    /// Replaces 16 bits of a scalar, at a shift that is its last operand.
    InsertBits,
    /// On integer lanes, of which AVX has only 128 bits.
    Integer,
    Multiply,
    MultiplyAdd,
    DotAdd,
    /// Loads one element into every lane.
    Broadcast,
    Prefetch,
}

pub fn opcode(stem: &'static str, suffix: &'static str) -> Opcode {
    Opcode { mnemonic: [stem, suffix], kind: Kind::Other, features: Features::NONE }
}

impl Opcode {
    pub fn of_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    pub fn needing(self, features: Features) -> Self {
        Self { features: self.features | features, ..self }
    }
}

impl From<&'static str> for Opcode {
    fn from(mnemonic: &'static str) -> Self {
        opcode(mnemonic, "")
    }
}

#[derive(Clone, Debug)]
pub struct Inst {
    pub opcode: Opcode,
    pub operands: Vec<Operand>,
    pub flow: Flow,
}

impl Inst {
    /// Visits each register that it reads, and then each that it writes, saying which.
    pub fn each_reg(&self, visit: &mut dyn FnMut(Reg, bool)) {
        let mut written = None;
        for operand in &self.operands {
            match *operand {
                Operand::Reg(reg, Access::Read, _) => visit(reg, false),
                Operand::Reg(reg, access, _) => {
                    if let Access::Update = access {
                        visit(reg, false);
                    }
                    assert!(
                        written.is_none_or(|other: Reg| other.id == reg.id),
                        "it has one result"
                    );
                    written = Some(reg);
                }
                Operand::Memory(Address { base, index, .. }, _) => {
                    visit(base, false);
                    if let Some((index, _)) = index {
                        visit(index, false);
                    }
                }
                Operand::Imm(_) | Operand::Label(_) => {}
            }
        }
        match self.flow {
            Flow::Spill(slot) => visit(slot, true),
            Flow::Reload(slot) => visit(slot, false),
            _ => {}
        }
        if let Some(reg) = written {
            visit(reg, true);
        }
    }

    pub fn rename(&mut self, from: Reg, to: Reg) {
        let rename = |reg: &mut Reg| *reg = if *reg == from { to } else { *reg };
        for operand in &mut self.operands {
            match operand {
                Operand::Reg(reg, ..) => rename(reg),
                Operand::Memory(address, _) => {
                    rename(&mut address.base);
                    address.index.iter_mut().for_each(|(index, _)| rename(index));
                }
                Operand::Imm(_) | Operand::Label(_) => {}
            }
        }
    }

    /// The destination and source of a [`Flow::Copy`].
    pub fn copied(&self) -> Option<(Reg, Reg)> {
        match (self.flow, &self.operands[..]) {
            (Flow::Copy, &[Operand::Reg(to, ..), Operand::Reg(from, ..)]) => Some((to, from)),
            _ => None,
        }
    }
}

/// A routine in machine instructions, still over virtual registers.
pub struct Code {
    pub target: Target,
    /// The registers that hold a value on entry: the arguments, the pool and any frame.
    pub inputs: Vec<Reg>,
    pub insts: Vec<Inst>,
    pub regs: usize,
    pub labels: usize,
}

impl Code {
    pub fn reg(&mut self, class: Class) -> Reg {
        self.regs += 1;
        Reg { id: self.regs - 1, class }
    }
}

/// The state that every backend needs while it selects instructions.
pub struct Emitter<'p> {
    pub code: Code,
    pub pool: &'p mut Pool,
    pub pool_base: Reg,
}

impl<'p> Emitter<'p> {
    pub fn new(routine: &Routine, pool: &'p mut Pool) -> Self {
        let code = Code {
            target: routine.target,
            inputs: routine.arguments.iter().copied().chain([routine.pool]).collect(),
            insts: Vec::with_capacity(routine.insts.len()),
            regs: routine.regs,
            labels: routine.labels,
        };
        Self { code, pool, pool_base: routine.pool }
    }

    pub fn temporary(&mut self, class: Class) -> Reg {
        self.code.reg(class)
    }

    pub fn label(&mut self) -> Label {
        self.code.labels += 1;
        Label(self.code.labels - 1)
    }

    pub fn push(&mut self, opcode: impl Into<Opcode>, operands: &[Operand], flow: Flow) {
        self.code.insts.push(Inst { opcode: opcode.into(), operands: operands.to_vec(), flow });
    }

    pub fn place(&mut self, label: Label) {
        self.push("", &[], Flow::Label(label));
    }
}
