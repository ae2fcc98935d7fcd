//! Tables that run other tables' routines.
//!
//! Packing converts an operand to whatever a kernel reads, so many products need no assembly of
//! their own: `f32` by `f16`, with the halves broadcast, is `f32` by `f32`. Reusing them costs
//! the build nothing.

use super::kernel::Kernel;
use super::{Table, Variant, variant};
use crate::Number;
use crate::dispatch::Requirements;
use crate::gemm::pack::Format;

/// One of the two kernels of each assembled variant of a table that this CPU runs.
#[derive(Clone)]
pub struct KernelSet(Vec<(Requirements, Kernel)>);

impl KernelSet {
    /// The kernels that load A as vectors, and those that load B.
    pub fn both<A, B, Acc>(table: &Table<A, B, Acc>) -> [Self; 2] {
        let is_assembled = |it: &&Variant| it.can_run() && it.isa() != Requirements::PORTABLE.isa;
        [0, 1].map(|role| {
            Self(
                table
                    .variants()
                    .iter()
                    .filter(is_assembled)
                    .map(|it| (it.requirements, *it.kernels[role]))
                    .collect(),
            )
        })
    }

    /// Packs each operand with these conversions. Kernels that read other words are left out.
    pub fn packing_with(mut self, vector: Format, scalar: Format) -> Self {
        let replace = |old: &mut Format, new: Format| {
            let fits = (old.word_bytes, old.group) == (new.word_bytes, new.group);
            *old = Format { copy: old.copy, transposer: old.transposer, ..new };
            fits
        };
        self.0.retain_mut(|(_, kernel)| {
            replace(&mut kernel.vector, vector) && replace(&mut kernel.scalar, scalar)
        });
        self
    }

    /// The kernel with just these requirements, or else the plainest of their ISA.
    fn beside(&self, needs: Requirements) -> Option<&(Requirements, Kernel)> {
        let of_isa = || self.0.iter().filter(|(other, _)| other.isa == needs.isa);
        of_isa().find(|(other, _)| other.features == needs.features).or(of_isa().next_back())
    }
}

/// `table`, with variants made of `sets` ahead of its portable one. They are never freed.
///
/// # Safety
///
/// With its own formats, the first set computes the table's fold with A as `V`, and the second with B.
pub unsafe fn with_kernels<A: Number, B: Number, Acc: Number>(
    table: &Table<A, B, Acc>,
    sets: [KernelSet; 2],
) -> Table<A, B, Acc> {
    let pair = |&(needs, first): &(Requirements, Kernel)| {
        let &(more, second) = sets[1].beside(needs)?;
        let mut features = [needs.features, more.features].concat();
        features.sort_unstable();
        features.dedup();
        let requirements = Requirements { features: features.leak(), ..needs };
        let kernels = [first, second].map(|kernel| &*Box::leak(Box::new(kernel)));
        Some(variant(requirements, kernels, None))
    };
    let portable = table.variants().last().map(|it| variant(it.requirements, it.kernels, None));
    table
        .with_variants(sets[0].0.iter().filter_map(pair).chain(portable).collect::<Vec<_>>().leak())
}
