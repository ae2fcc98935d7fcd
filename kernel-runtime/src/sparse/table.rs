//! A compiled rule: its parameters, and its routines for each ISA.

use std::fmt;

use super::routine::Routine;
use crate::cpu;
use crate::dispatch::{Dispatch, Identity, Requirements, impl_table};
use crate::rows::RowFunction;

/// Rows of fewer elements than this, in a large table, cost more to find than to update.
const NARROW_ROW: usize = 64;

/// The variants that `#[adagrad_kernel]` made of one rule, best first.
///
/// On CPUs whose clock AVX-512 lowers, narrow rows of a large table run `avx2` whichever is selected.
pub struct RuleTable {
    pub(crate) function: RowFunction,
    /// The default of `Rows::prefetch`.
    pub(super) prefetch: Option<usize>,
    pub(crate) dispatch: Dispatch<RuleVariant>,
}

/// A rule's routines for one ISA.
#[derive(Debug)]
pub struct RuleVariant {
    requirements: Requirements,
    general: Routine,
    unrolled: &'static [(usize, Routine)],
}

impl_table!(RuleTable, RuleVariant);

/// # Safety
///
/// Every routine must keep the contract of `RowArgs` for the rule's parameters, on any CPU that
/// meets its variant's requirements. The last variant must be portable.
pub const unsafe fn rule_table(
    identity: &'static Identity,
    variants: &'static [RuleVariant],
    function: RowFunction,
    prefetch: Option<usize>,
) -> RuleTable {
    RuleTable { function, prefetch, dispatch: Dispatch { identity, variants } }
}

#[doc(hidden)]
pub const fn rule_variant(
    requirements: Requirements,
    general: Routine,
    unrolled: &'static [(usize, Routine)],
) -> RuleVariant {
    RuleVariant { requirements, general, unrolled }
}

impl RuleTable {
    /// The routine of the selected variant, unless the call would wait on memory in any variant,
    /// and AVX-512 would only make it wait at a lower clock.
    #[inline]
    pub(super) fn routine(&self, width: usize, is_large: bool) -> Routine {
        let waits = width < NARROW_ROW && is_large;
        let instead = || self.dispatch.find(|variant| variant.isa() == "avx2");
        (waits && cpu::is_slowed_by_avx512())
            .then(instead)
            .flatten()
            .unwrap_or_else(|| self.selected())
            .routine(width)
    }
}

impl RuleVariant {
    /// The widths that have a fully unrolled routine. Any other runs the general one.
    pub fn block_sizes(&self) -> impl Iterator<Item = usize> + use<> {
        let on_gpu = self.requirements.module.map_or(&[][..], |module| module.block_sizes);
        self.unrolled.iter().map(|&(width, _)| width).chain(on_gpu.iter().copied())
    }

    pub(super) fn routine(&self, width: usize) -> Routine {
        let unrolled = self.unrolled.iter().find(|&&(size, _)| size == width);
        unrolled.map_or(self.general, |&(_, routine)| routine)
    }
}

impl fmt::Display for RuleVariant {
    /// As its ISA.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.isa())
    }
}
