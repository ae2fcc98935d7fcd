//! Has multiplications take a scalar factor from a lane, so that it is never broadcast.
//!
//! A broadcast takes a turn on the pipes that multiply, and a plain load does not. Scalars that
//! are neighbours in memory then share one load and one register.

use super::VECTOR_BYTES;
use super::memory::load_or_store;
use super::syntax::{FOUR_BYTES, element, listed_whole, prefix, whole};
use crate::ir::{Address, Reg};
use crate::machine::{Access, Code, Inst, Kind, Operand, read};

/// What is known of a virtual register.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Usage {
    Unseen,
    /// Written once, by a broadcast of this many bytes, and read only as one factor.
    Factor(usize),
    Vector,
}

/// Where a factor is kept instead.
#[derive(Clone, Copy)]
struct Lane {
    holder: Reg,
    index: usize,
    bytes: usize,
}

pub fn fold_broadcasts(code: &mut Code) {
    let usages = usages(code);
    let mut lanes: Vec<Option<Lane>> = vec![None; code.regs];
    let mut insts = std::mem::take(&mut code.insts).into_iter();
    while let Some(mut inst) = insts.next() {
        if let Some((holder, address, bytes)) = broadcast_factor(&inst, &usages) {
            if lanes[holder.id].is_some() {
                continue;
            }
            let sharers = neighbours((holder, address, bytes), insts.as_slice(), &usages);
            for (index, reg) in sharers.iter().enumerate() {
                lanes[reg.id] = Some(Lane { holder, index, bytes });
            }
            inst = load_or_store(Access::Write, holder, prefix(sharers.len() * bytes), address);
        } else if let Some(factors) = factors(&inst) {
            let in_lane = |at: usize| Some((at, lanes[factors[at].id]?));
            if let Some((at, Lane { holder, index, bytes })) = in_lane(1).or_else(|| in_lane(0)) {
                inst.operands.remove(1 + at);
                let form =
                    if inst.opcode.kind == Kind::DotAdd { FOUR_BYTES } else { element(bytes) };
                inst.operands.extend([read(holder, form), Operand::Imm(index as i64)]);
            }
        }
        code.insts.push(inst);
    }
}

fn usages(code: &Code) -> Vec<Usage> {
    let mut usages = vec![Usage::Unseen; code.regs];
    for inst in &code.insts {
        if let Some((reg, _, bytes)) = broadcast(inst) {
            let is_first = usages[reg.id] == Usage::Unseen;
            usages[reg.id] = if is_first { Usage::Factor(bytes) } else { Usage::Vector };
            continue;
        }
        // An instruction takes one factor from a lane, of the size that it produces.
        let mut spared = factors(inst).and_then(|[first, second]| {
            [second, first].into_iter().find(|reg| match (usages[reg.id], inst.operands[0]) {
                (Usage::Factor(bytes), Operand::Reg(_, _, form)) => form == whole(bytes),
                _ => false,
            })
        });
        inst.each_reg(&mut |reg, _| {
            if spared.take_if(|spared| *spared == reg).is_none() {
                usages[reg.id] = Usage::Vector;
            }
        });
    }
    usages
}

/// The factors of an instruction that has a by-element form.
fn factors(inst: &Inst) -> Option<[Reg; 2]> {
    match (inst.opcode.kind, &inst.operands[..]) {
        (
            Kind::Multiply | Kind::MultiplyAdd | Kind::DotAdd,
            &[_, Operand::Reg(first, ..), Operand::Reg(second, ..)],
        ) => Some([first, second]),
        _ => None,
    }
}

/// The destination, source and size of a broadcast that is wide enough for any register to hold.
fn broadcast(inst: &Inst) -> Option<(Reg, Address, usize)> {
    match (inst.opcode.kind, &inst.operands[..]) {
        (Kind::Broadcast, &[Operand::Reg(reg, _, form), Operand::Memory(address, _)]) => {
            let bytes = [4, 8].into_iter().find(|&bytes| form == listed_whole(bytes))?;
            Some((reg, address, bytes))
        }
        _ => None,
    }
}

fn broadcast_factor(inst: &Inst, usages: &[Usage]) -> Option<(Reg, Address, usize)> {
    broadcast(inst).filter(|(reg, ..)| usages[reg.id] != Usage::Vector)
}

/// The factors that one load can fetch: `first`, and those that `following` broadcasts from just
/// after it. The search crosses only what changes no address or memory and takes no new register,
/// so code that fits the registers without sharing still does.
fn neighbours(
    (first, address, bytes): (Reg, Address, usize),
    following: &[Inst],
    usages: &[Usage],
) -> Vec<Reg> {
    let mut sharers = vec![first];
    for inst in following.iter().filter(|inst| {
        !matches!(inst.opcode.kind, Kind::MultiplyAdd | Kind::DotAdd | Kind::Prefetch)
    }) {
        let offset = sharers.len() * bytes;
        match broadcast_factor(inst, usages) {
            Some((reg, at, size)) if (at, size) == (address.plus(offset), bytes) => {
                sharers.push(reg);
            }
            _ => break,
        }
        if offset + bytes == VECTOR_BYTES {
            break;
        }
    }
    sharers.truncate(1 << sharers.len().ilog2());
    sharers
}
