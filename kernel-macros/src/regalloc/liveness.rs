//! Where each virtual register is live, by backward dataflow over basic blocks.

use std::ops::Range;

use crate::ir::Reg;
use crate::machine::{Access, Code, Flow};

/// From the first point at which a register is live to the last. Instruction `i` reads at
/// point `2i + 1` and writes at `2i + 2`, so a result may take its operand's register.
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
                next.into_iter().chain([block_of_label[label.0]]).collect()
            }
            _ => next.into_iter().collect(),
        };
        Block { insts, successors }
    };
    starts.iter().enumerate().map(block).collect()
}

/// The intervals of all registers that the code mentions, in order of their starts.
pub fn intervals(code: &Code) -> Vec<Interval> {
    let blocks = blocks(code);
    let mut spans = Spans((0..code.regs).map(|_| None).collect());
    code.inputs.iter().for_each(|&reg| spans.cover(reg, 0));

    // For each register, the blocks that write it; and the reads that see an earlier block's value.
    let mut writers: Vec<Vec<usize>> = vec![Vec::new(); code.regs];
    let mut exposed: Vec<(Reg, usize)> = Vec::new();
    let mut predecessors = vec![Vec::new(); blocks.len()];
    for (index, block) in blocks.iter().enumerate() {
        block.successors.iter().for_each(|&next| predecessors[next].push(index));
        for at in block.insts.clone() {
            code.insts[at].each_reg(|reg, access| {
                if access != Access::Write {
                    spans.cover(reg, 2 * at + 1);
                    if writers[reg.id].last() != Some(&index) {
                        exposed.push((reg, index));
                    }
                }
            });
            code.insts[at].each_reg(|reg, access| {
                if access != Access::Read {
                    spans.cover(reg, 2 * at + 2);
                    if writers[reg.id].last() != Some(&index) {
                        writers[reg.id].push(index);
                    }
                }
            });
        }
    }

    // A value live into a block is live out of those before it, and into them unless they write it.
    // Each register is finished before the next, so a block need remember only the latest.
    exposed.sort_unstable_by_key(|(reg, _)| reg.id);
    let mut live_in = vec![usize::MAX; blocks.len()];
    while let Some((reg, index)) = exposed.pop() {
        if std::mem::replace(&mut live_in[index], reg.id) == reg.id {
            continue;
        }
        spans.cover(reg, 2 * blocks[index].insts.start + 1);
        for &before in &predecessors[index] {
            spans.cover(reg, 2 * blocks[before].insts.end);
            if writers[reg.id].binary_search(&before).is_err() {
                exposed.push((reg, before));
            }
        }
    }

    let mut intervals: Vec<Interval> = spans.0.into_iter().flatten().collect();
    intervals.sort_by_key(|interval| interval.start);
    intervals
}

struct Spans(Vec<Option<Interval>>);

impl Spans {
    fn cover(&mut self, reg: Reg, point: usize) {
        match &mut self.0[reg.id] {
            Some(interval) if point > interval.end => interval.end = point,
            Some(interval) if point < interval.start => interval.start = point,
            Some(_) => {}
            unseen => *unseen = Some(Interval { reg, start: point, end: point }),
        }
    }
}
