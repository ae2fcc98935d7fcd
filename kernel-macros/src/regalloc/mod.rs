//! Register allocation: a linear scan over live intervals that fails rather than spills.
//! A caller that would rather spill calls [`spill`], and allocates again.

mod liveness;
mod spill;
#[cfg(test)]
mod tests;
mod verify;

pub use spill::spill;
pub use verify::verify;

use std::fmt;

use crate::ir::{Class, Reg};
use crate::machine::Code;
use crate::target::Target;

/// A whole call must fit a stack of 64 KiB, of which an unoptimised driver takes about 24.
const FRAME_BYTES: usize = 32 << 10;

/// The physical register or slot of each virtual one that the code mentions.
pub struct Assignment(Vec<Option<(Class, usize)>>);

/// More values are live at once than there are registers.
#[derive(Debug, PartialEq, Eq)]
pub struct OutOfRegisters {
    pub class: Class,
    pub needed: usize,
    pub available: usize,
}

impl Assignment {
    pub fn of(&self, reg: Reg) -> u8 {
        self.place(reg) as u8
    }

    /// As [`Self::of`], and for slots too.
    pub fn place(&self, reg: Reg) -> usize {
        self.0[reg.id].expect("every register in the code has an interval").1
    }

    /// The physical registers or slots of a class that are in use, in order.
    pub fn used(&self, class: Class) -> Vec<usize> {
        let of_class = self.0.iter().flatten().filter(|(other, _)| *other == class);
        let mut used: Vec<usize> = of_class.map(|&(_, number)| number).collect();
        used.sort_unstable();
        used.dedup();
        used
    }
}

impl fmt::Display for OutOfRegisters {
    /// What is needed, as in "20 vector registers".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} registers", self.needed, format!("{:?}", self.class).to_lowercase())
    }
}

fn capacity(target: Target, class: Class) -> usize {
    match class {
        Class::Slot => FRAME_BYTES / target.vector_bytes,
        _ => target.backend().registers(target, class).len(),
    }
}

/// Taking intervals in order of their starts needs no more registers than overlap at some
/// point, so a failure is a fact about the code and not about the allocator.
pub fn allocate(code: &Code) -> Result<Assignment, OutOfRegisters> {
    let intervals = liveness::intervals(code);
    let mut copied_from = vec![None; code.regs];
    for (to, from) in code.insts.iter().filter_map(|inst| inst.copied()) {
        copied_from[to.id].get_or_insert(from);
    }

    let mut assignment = Assignment(vec![None; code.regs]);
    let mut choices = vec![None; code.regs];
    for class in Class::REGISTERS.into_iter().chain([Class::Slot]) {
        let registers = code.target.backend().registers(code.target, class);
        // For each register, the last point at which it is taken. The list grows past the real
        // registers so that a failure can say how many it would take.
        let mut taken_until: Vec<usize> = Vec::new();
        for interval in intervals.iter().filter(|interval| interval.reg.class == class) {
            let is_free = |choice: &usize| taken_until[*choice] < interval.start;
            let hint = copied_from[interval.reg.id].and_then(|from: Reg| choices[from.id]);
            let free = hint.filter(is_free).or_else(|| (0..taken_until.len()).find(is_free));
            let choice = free.unwrap_or_else(|| {
                taken_until.push(0);
                taken_until.len() - 1
            });
            taken_until[choice] = interval.end;
            choices[interval.reg.id] = Some(choice);
            assignment.0[interval.reg.id] =
                Some((class, registers.get(choice).map_or(choice, |&number| number.into())));
        }
        let (needed, available) = (taken_until.len(), capacity(code.target, class));
        if needed > available {
            return Err(OutOfRegisters { class, needed, available });
        }
    }
    Ok(assignment)
}
