//! A product with its types erased and its operands in their roles.

use std::ops::Range;

use super::SumBlocks;
use crate::gemm::output::Output;
use crate::gemm::pack::OperandData;
use crate::gemm::table::kernel::{Kernel, Parameters};
use crate::grid::even_block;

/// It is valid if the CPU can run the kernel, the operands and the output are of its types and
/// valid over the size, and m and n are not zero. Only a valid one may be run.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub kernel: &'static Kernel,
    pub parameters: &'a Parameters,
    pub v: OperandData<'a>,
    pub s: OperandData<'a>,
    /// m, n and k.
    pub size: [usize; 3],
    pub output: Output<'a>,
    /// `None` if each fold runs through all of k in one accumulator.
    pub blocks: Option<&'a SumBlocks>,
}

/// The part of a problem that one thread does at a time.
#[derive(Clone, Debug)]
pub struct Task {
    pub m: Range<usize>,
    pub n: Range<usize>,
    pub k: Range<usize>,
    /// Whether the folds start with this range of k. If not, their sums so far are in C.
    pub starts: bool,
    /// Whether the folds end with this range of k. If not, their sums are left in C.
    pub ends: bool,
}

impl Problem<'_> {
    /// The most steps of k that a tile folds into one accumulator.
    pub fn block_steps(&self) -> usize {
        self.blocks.map_or(usize::MAX, |blocks| blocks.steps)
    }

    /// The steps in each pass over k, if at most `words` suit the caches: whole blocks of the sum,
    /// or an even part of one.
    pub fn pass_steps(&self, words: usize) -> usize {
        let (group, k, block) = (self.kernel.vector.group, self.size[2], self.block_steps());
        // Only a kernel that scales can add one block to another by itself.
        match if self.kernel.scales { words * group } else { block.min(words * group) } {
            most if block <= most && most < k => even_block(k, most, block),
            most if most < k => even_block(k.min(block), most, words.clamp(1, 16) * group),
            most => even_block(k, most, words.clamp(1, 16) * group),
        }
    }

    pub fn whole(&self) -> Task {
        let [m, n, k] = self.size;
        Task { m: 0..m, n: 0..n, k: 0..k, starts: true, ends: true }
    }
}
