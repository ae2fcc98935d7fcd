//! The last resort: keeps values in memory until the rest fit the registers.
//!
//! A spilled value lives in a slot of the routine's frame, and passes through a temporary register
//! at each instruction that names it. Slots are virtual too, so the same scan that assigns
//! registers reuses them, and the same verifier checks them.
//!
//! One pass is enough. It sets aside as many registers as any instruction has operands, which is
//! the most temporaries that can be live at once, and spills until the other values fit the rest.

use super::liveness::{Interval, intervals};
use crate::graph::lists::sort_by_key;
use crate::ir::{Class, Reg};
use crate::machine::{Access, Code, Flow, Inst};

/// Rewrites `code` so that it needs no more registers than there are.
pub fn spill(code: &mut Code) {
    let intervals = intervals(code);
    let mut slots = vec![None; code.regs];
    for class in Class::REGISTERS {
        // One scalar register will point at the frame.
        let available = super::capacity(code.target, class) - usize::from(class == Class::Scalar);
        if !evicted(code, &intervals, class, available).is_empty() {
            for reg in evicted(code, &intervals, class, available - most_operands(code, class)) {
                slots[reg.id] = Some(code.reg(Class::Slot));
            }
        }
    }

    let frame = code.reg(Class::Scalar);
    code.inputs.push(frame);
    let target = code.target;
    let transfer = |reg, access, flow| Inst {
        flow,
        ..target.backend().transfer(target, reg, access, frame.at(0))
    };
    for mut inst in std::mem::take(&mut code.insts) {
        let mut stores = Vec::new();
        for (reg, access) in operands(&inst) {
            let Some(slot) = slots[reg.id] else { continue };
            let temporary = code.reg(reg.class);
            inst.rename(reg, temporary);
            if access != Access::Write {
                code.insts.push(transfer(temporary, Access::Write, Flow::Reload(slot)));
            }
            if access != Access::Read {
                stores.push(transfer(temporary, Access::Read, Flow::Spill(slot)));
            }
        }
        code.insts.push(inst);
        code.insts.append(&mut stores);
    }
}

/// The values to spill so that at most `available` of a class are ever live. Wherever there is one
/// too many, the one that lives longest goes. The routine's inputs stay where they arrive.
fn evicted(code: &Code, intervals: &[Interval], class: Class, available: usize) -> Vec<Reg> {
    let (mut live, mut evicted) = (Vec::<&Interval>::new(), Vec::new());
    for interval in intervals.iter().filter(|interval| interval.reg.class == class) {
        live.retain(|other| other.end >= interval.start);
        live.push(interval);
        if live.len() > available {
            sort_by_key(&mut live, |other| {
                if code.inputs.contains(&other.reg) { 0 } else { 1 + other.end }
            });
            evicted.extend(live.pop().map(|longest| longest.reg));
        }
    }
    evicted
}

fn most_operands(code: &Code, class: Class) -> usize {
    let count = |inst| operands(inst).iter().filter(|(reg, _)| reg.class == class).count();
    code.insts.iter().map(count).max().unwrap_or(0)
}

/// Each register that `inst` names, once, with all that it does to it.
fn operands(inst: &Inst) -> Vec<(Reg, Access)> {
    let mut operands: Vec<(Reg, Access)> = Vec::new();
    inst.each_reg(&mut |reg, is_write| match operands.iter_mut().find(|(seen, _)| *seen == reg) {
        Some((_, access)) if is_write => *access = Access::Update,
        Some(_) => {}
        None => operands.push((reg, if is_write { Access::Write } else { Access::Read })),
    });
    operands
}
