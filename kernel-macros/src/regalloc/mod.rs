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
        let mut used = Vec::new();
        for place in &self.0 {
            if let Some((other, number)) = *place
                && other == class
                && let Err(at) = used.binary_search(&number)
            {
                used.insert(at, number);
            }
        }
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
    let mut of_class = [const { Vec::new() }; Class::Slot as usize + 1];
    for interval in liveness::intervals(code) {
        of_class[interval.reg.class as usize].push(interval);
    }
    let mut copied_from = vec![None; code.regs];
    for inst in &code.insts {
        if let Some((to, from)) = inst.copied() {
            copied_from[to.id].get_or_insert(from);
        }
    }

    let mut assignment = Assignment(vec![None; code.regs]);
    let mut choices = vec![None; code.regs];
    for class in Class::REGISTERS.into_iter().chain([Class::Slot]) {
        let registers = code.target.backend().registers(code.target, class);
        // For each register, the last point at which it is taken. The list grows past the real
        // registers so that a failure can say how many it would take.
        let mut taken_until: Vec<usize> = Vec::new();
        for interval in &of_class[class as usize] {
            let hint = copied_from[interval.reg.id].and_then(|from: Reg| choices[from.id]);
            let choice = match hint {
                Some(hint) if taken_until[hint] < interval.start => hint,
                _ => first_free(&mut taken_until, interval.start),
            };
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

/// Adds a register if none is free at `point`. An iterator would be slow here, unoptimised.
fn first_free(taken_until: &mut Vec<usize>, point: usize) -> usize {
    let (points, mut choice) = (&taken_until[..], 0);
    while choice < points.len() && points[choice] >= point {
        choice += 1;
    }
    if choice == points.len() {
        taken_until.push(0);
    }
    choice
}
