//! A module once it is parsed. Every name has become a number.

use crate::Error;
use crate::ty::Ty;

#[derive(Default)]
pub struct Program {
    pub functions: Vec<Function>,
    pub shared_bytes: usize,
}

/// An entry or a `.func`. Parameters are registers too, in whichever space they were declared.
#[derive(Default)]
pub struct Function {
    pub name: String,
    pub is_entry: bool,
    pub max_threads: u32,
    /// The bits in each register.
    pub widths: Vec<u32>,
    pub parameters: Vec<usize>,
    pub results: Vec<usize>,
    pub instructions: Vec<Instruction>,
    /// The position of each label.
    pub labels: Vec<Option<usize>>,
}

pub struct Instruction {
    pub line: usize,
    /// A predicate, and the value that it must have.
    pub guard: Option<(usize, bool)>,
    pub action: Action,
}

#[derive(Clone, Copy)]
pub enum Value {
    Register(usize),
    Number(u64),
    Thread,
    Threads,
    Block,
    Blocks,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
}

#[derive(Clone, Copy)]
pub struct Place {
    pub space: Space,
    pub base: Value,
    pub offset: u64,
    pub ty: Ty,
}

/// A function of up to three operands' bits. `None` where PTX leaves the result open.
pub type Formula = Box<dyn Fn([u64; 3]) -> Option<u64> + Send + Sync>;

pub enum Action {
    Compute {
        to: usize,
        from: Vec<Value>,
        formula: Formula,
    },
    Load {
        to: Vec<usize>,
        place: Place,
    },
    Store {
        from: Vec<Value>,
        place: Place,
    },
    /// Replaces memory by `formula` of it and `from`.
    Atomic {
        to: Option<usize>,
        from: Value,
        place: Place,
        formula: Formula,
    },
    Branch {
        label: usize,
    },
    Call {
        function: usize,
        to: Vec<usize>,
        from: Vec<Value>,
    },
    Return,
    Barrier,
    WarpBarrier {
        members: Value,
    },
    /// `shfl.sync.bfly` over the whole warp.
    Butterfly {
        to: usize,
        from: Value,
        distance: Value,
        members: Value,
    },
}

impl Program {
    pub fn entry(&self, name: &str) -> Result<&Function, Error> {
        let mut entries = self.functions.iter().filter(|function| function.is_entry);
        entries.find(|entry| entry.name == name).ok_or_else(|| format!("there is no entry {name}"))
    }
}
