//! Finds where short-lived vectors end, so that an instruction that overwrites an operand can take one.

use super::{Inst, Reg, Routine, Source};

/// A guide for instruction selection. The allocator does not rely on it.
pub struct LastUses(Vec<Option<usize>>);

impl LastUses {
    pub fn new(routine: &Routine) -> Self {
        let (mut last, mut written_in) = (vec![None; routine.regs], vec![None; routine.regs]);
        let mut block = 0;
        for (at, inst) in routine.insts.iter().enumerate() {
            // A value from before a label may be needed again by a loop.
            let mut read = |source: Source| {
                if let Source::Reg(reg) = source {
                    last[reg.id] = (written_in[reg.id] == Some(block)).then_some(at);
                }
            };
            match *inst {
                Inst::Label(_) => block += 1,
                Inst::Store { value, .. } | Inst::Stream { value, .. } => read(value.into()),
                Inst::Move { dst, from } => {
                    read(from);
                    written_in[dst.id] = Some(block);
                }
                Inst::Compute { dst, ref args, .. } => {
                    args.iter().copied().for_each(read);
                    written_in[dst.id] = Some(block);
                }
                _ => {}
            }
        }
        Self(last)
    }

    /// Whether the instruction at this position is the last to need the register.
    pub fn ends_at(&self, reg: Reg, position: usize) -> bool {
        self.0.get(reg.id) == Some(&Some(position))
    }
}
