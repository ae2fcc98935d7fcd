//! Register allocation: a linear scan over live intervals that fails rather than spills.

mod liveness;
#[cfg(test)]
mod tests;
mod verify;

pub use verify::verify;

use crate::ir::{Class, Reg};
use crate::machine::Code;

/// The physical register of each virtual one that the code mentions.
pub struct Assignment(Vec<Option<(Class, u8)>>);

/// More values are live at once than there are registers.
#[derive(Debug, PartialEq, Eq)]
pub struct OutOfRegisters {
    pub class: Class,
    pub needed: usize,
    pub available: usize,
}

impl Assignment {
    pub fn of(&self, reg: Reg) -> u8 {
        self.0[reg.id].expect("every register in the code has an interval").1
    }

    /// The physical registers of a class that are in use, in order.
    pub fn used(&self, class: Class) -> Vec<u8> {
        let of_class = self.0.iter().flatten().filter(|(other, _)| *other == class);
        let mut used: Vec<u8> = of_class.map(|&(_, number)| number).collect();
        used.sort_unstable();
        used.dedup();
        used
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
    for class in [Class::Scalar, Class::Vector, Class::Mask] {
        let registers = code.target.backend().registers(code.target, class);
        // For each register, the last point at which it is taken. The list grows past the real
        // registers so that a failure can say how many it would take.
        let mut taken_until: Vec<usize> = Vec::new();
        let mut slots = vec![None; code.regs];
        for interval in intervals.iter().filter(|interval| interval.reg.class == class) {
            let is_free = |slot: &usize| taken_until[*slot] < interval.start;
            let hint = copied_from[interval.reg.id].and_then(|from: Reg| slots[from.id]);
            let free = hint.filter(is_free).or_else(|| (0..taken_until.len()).find(is_free));
            let slot = free.unwrap_or_else(|| {
                taken_until.push(0);
                taken_until.len() - 1
            });
            taken_until[slot] = interval.end;
            slots[interval.reg.id] = Some(slot);
            assignment.0[interval.reg.id] = registers.get(slot).map(|&number| (class, number));
        }
        if taken_until.len() > registers.len() {
            return Err(OutOfRegisters {
                class,
                needed: taken_until.len(),
                available: registers.len(),
            });
        }
    }
    Ok(assignment)
}
