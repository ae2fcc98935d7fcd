//! Where each virtual register is live, by backward dataflow over basic blocks.

use std::ops::Range;

use crate::graph::lists::{Collect, MapEach, sort_by_key};
use crate::ir::Reg;
use crate::machine::{Code, Flow};

/// From the first point at which a register is live to the last. Instruction `i` reads at
/// point `2i + 1` and writes at `2i + 2`, so a result may take its operand's register.
#[derive(Clone, Copy)]
pub struct Interval {
    pub reg: Reg,
    pub start: usize,
    pub end: usize,
}

pub struct Block {
    pub insts: Range<usize>,
    pub successors: Vec<usize>,
}

pub fn blocks(code: &Code) -> Vec<Block> {
    let mut starts = vec![0];
    let mut block_of_label = vec![0; code.labels];
    for (at, inst) in code.insts.iter().enumerate() {
        match inst.flow {
            Flow::Label(label) => {
                block_of_label[label.0] = starts.len();
                starts.push(at);
            }
            Flow::Jump(_) | Flow::Branch(_) => starts.push(at + 1),
            Flow::Next | Flow::Copy | Flow::Spill(_) | Flow::Reload(_) => {}
        }
    }
    let block = |(index, &start): (usize, &usize)| {
        let insts = start..starts.get(index + 1).copied().unwrap_or(code.insts.len());
        let next = Some(index + 1).filter(|&next| next < starts.len());
        let successors = match code.insts[insts.clone()].last().map(|inst| inst.flow) {
            Some(Flow::Jump(label)) => vec![block_of_label[label.0]],
            Some(Flow::Branch(label)) => {
                next.into_iter().chain([block_of_label[label.0]]).collect_vec()
            }
            _ => next.into_iter().collect_vec(),
        };
        Block { insts, successors }
    };
    starts.iter().enumerate().map(block).collect_vec()
}

/// The intervals of all registers that the code mentions, in order of their starts.
pub fn intervals(code: &Code) -> Vec<Interval> {
    let blocks = blocks(code);
    let mut facts =
        vec![Facts { start: usize::MAX, end: 0, written_in: usize::MAX, reg: None }; code.regs];
    let facts = &mut facts[..];
    code.inputs.iter().for_each(|&reg| facts[reg.id].cover(reg, 0));

    // The reads that see an earlier block's value, and each block's first write to a register.
    let (mut exposed, mut writes) = (Vec::new(), Vec::new());
    for (block, Block { insts, .. }) in blocks.iter().enumerate() {
        for at in insts.clone() {
            code.insts[at].each_reg(&mut |reg, is_write| {
                let facts = &mut facts[reg.id];
                facts.cover(reg, 2 * at + 1 + is_write as usize);
                match (facts.written_in == block, is_write) {
                    (true, _) => {}
                    (false, false) => exposed.push((reg, block)),
                    (false, true) => {
                        facts.written_in = block;
                        writes.push((reg, block));
                    }
                }
            });
        }
    }

    // Only those registers live beyond one block. Each gets a bit, in groups that are solved in turn.
    let (mut shared, mut numbers) = (Vec::new(), vec![None; code.regs]);
    for &(reg, _) in &exposed {
        if numbers[reg.id].is_none() {
            numbers[reg.id] = Some(shared.len());
            shared.push(reg);
        }
    }
    for (group, regs) in shared.chunks(BITS).enumerate() {
        let [reads, writes] = [&exposed, &writes].map_each(|mentions| {
            let mut sets = vec![0; blocks.len()];
            for &(reg, block) in mentions {
                if let Some(number) = numbers[reg.id]
                    && number / BITS == group
                {
                    sets[block] |= 1 << (number % BITS);
                }
            }
            sets
        });
        let (live_in, live_out) = solve(&blocks, reads, &writes);
        // An interval has no holes, so only the first and the last block matter.
        let mut extend = |seen: &mut Set, live: Set, point| {
            while live & !*seen != 0 {
                let bit = (live & !*seen).trailing_zeros() as usize;
                facts[regs[bit].id].cover(regs[bit], point);
                *seen |= 1 << bit;
            }
        };
        let (mut started, mut ended) = (0, 0);
        for (early, late) in (0..blocks.len()).zip((0..blocks.len()).rev()) {
            extend(&mut started, live_in[early], 2 * blocks[early].insts.start + 1);
            extend(&mut ended, live_out[late], 2 * blocks[late].insts.end);
        }
    }

    let interval = |it: &Facts| Some(Interval { reg: it.reg?, start: it.start, end: it.end });
    let mut intervals = facts.iter().filter_map(interval).collect_vec();
    sort_by_key(&mut intervals, |interval| interval.start);
    intervals
}

/// What is live into each block and out of it. A value live into a block is live out of those
/// before it, and into them unless they write it.
fn solve(blocks: &[Block], mut live_in: Vec<Set>, writes: &[Set]) -> (Vec<Set>, Vec<Set>) {
    let (mut live_out, mut has_changed) = (vec![0; blocks.len()], true);
    while std::mem::take(&mut has_changed) {
        for (at, block) in blocks.iter().enumerate().rev() {
            let live = block.successors.iter().fold(0, |live, &next| live | live_in[next]);
            if live != live_out[at] {
                (live_out[at], has_changed) = (live, true);
                live_in[at] |= live & !writes[at];
            }
        }
    }
    (live_in, live_out)
}

type Set = u128;
const BITS: usize = Set::BITS as usize;

/// What is known so far of one register.
#[derive(Clone, Copy)]
struct Facts {
    reg: Option<Reg>,
    start: usize,
    end: usize,
    /// The last block that wrote it.
    written_in: usize,
}

impl Facts {
    fn cover(&mut self, reg: Reg, point: usize) {
        self.reg = Some(reg);
        if point < self.start {
            self.start = point;
        }
        if point > self.end {
            self.end = point;
        }
    }
}
