//! Checks an assignment without the liveness that produced it: runs the code forward, tracking
//! which virtual register each physical one, and each slot, holds on every path.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Assignment;
use super::liveness::blocks;
use crate::ir::{Class, Reg};
use crate::machine::Code;

const PER_CLASS: usize = 32;
const PART: usize = 8;
const UNKNOWN: usize = usize::MAX;

/// The registers of each class, and then the slots.
type Contents = Vec<usize>;

/// A read of a register that may be unwritten or overwritten.
#[derive(Debug, PartialEq, Eq)]
pub struct BadRead {
    pub inst: usize,
    pub reg: Reg,
}

pub fn verify(code: &Code, assignment: &Assignment) -> Result<(), BadRead> {
    let blocks = blocks(code);
    let place = |reg: Reg| reg.class as usize * PER_CLASS + assignment.place(reg);
    let mut on_entry: Vec<Option<Contents>> = vec![None; blocks.len()];
    let slots = assignment.used(Class::Slot).last().map_or(0, |last| last + 1);
    let mut contents = vec![UNKNOWN; Class::Slot as usize * PER_CLASS + slots];
    code.inputs.iter().for_each(|&reg| contents[place(reg)] = reg.id);
    on_entry[0] = Some(contents);

    // Knowledge only shrinks, so a read that fails on the way would fail at the fixed point too.
    let mut stale = BinaryHeap::from([Reverse(0)]);
    while let Some(Reverse(index)) = stale.pop() {
        if stale.peek() == Some(&Reverse(index)) {
            continue;
        }
        let mut contents = on_entry[index].clone().expect("a stale block has been reached");
        for at in blocks[index].insts.clone() {
            let mut bad = None;
            code.insts[at].each_reg(&mut |reg, is_write| {
                let held = &mut contents[place(reg)];
                if is_write {
                    *held = reg.id;
                } else if *held != reg.id {
                    bad = Some(BadRead { inst: at, reg });
                }
            });
            bad.map_or(Ok(()), Err)?;
        }
        for &next in &blocks[index].successors {
            if meet(&mut on_entry[next], &contents) {
                stale.push(Reverse(next));
            }
        }
    }
    Ok(())
}

/// Keeps what both paths agree on, and says whether that is news.
fn meet(known: &mut Option<Contents>, arriving: &Contents) -> bool {
    let Some(known) = known else {
        *known = Some(arriving.clone());
        return true;
    };
    let mut changed = false;
    // Comparing slices is quick even in an unoptimised macro, and most of them agree.
    let parts = known.chunks_mut(PART).zip(arriving.chunks(PART));
    for (known, arriving) in parts.filter(|(known, arriving)| known != arriving) {
        for place in 0..known.len() {
            if known[place] != arriving[place] && known[place] != UNKNOWN {
                known[place] = UNKNOWN;
                changed = true;
            }
        }
    }
    changed
}
