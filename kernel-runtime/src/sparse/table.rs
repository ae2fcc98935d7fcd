//! A compiled rule: its parameters, and its routines for each ISA.

use std::fmt;

use super::indices::Integers;
use super::request::Request;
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
    /// The reference with stochastic rounding, if the rule writes a table of half floats.
    pub(super) stochastic_reference: Option<Routine>,
    pub(crate) dispatch: Dispatch<RuleVariant>,
}

/// A rule's routines for one ISA.
#[derive(Debug)]
pub struct RuleVariant {
    requirements: Requirements,
    nearest: ByWidth,
    stochastic: Option<ByWidth>,
}

/// The general routine, and those that are unrolled for one width.
type ByWidth = (Routine, &'static [(usize, Routine)]);

impl_table!(RuleTable, RuleVariant);

/// # Safety
///
/// Every routine must keep the contract of `RowArgs` for the rule's parameters, on any CPU that
/// meets its variant's requirements. The last variant must be portable, and round stochastically
/// if there is such a reference.
pub const unsafe fn rule_table(
    identity: &'static Identity,
    variants: &'static [RuleVariant],
    function: RowFunction,
    prefetch: Option<usize>,
    stochastic_reference: Option<Routine>,
) -> RuleTable {
    RuleTable {
        function,
        prefetch,
        stochastic_reference,
        dispatch: Dispatch { identity, variants },
    }
}

#[doc(hidden)]
pub const fn rule_variant(
    requirements: Requirements,
    nearest: ByWidth,
    stochastic: Option<ByWidth>,
) -> RuleVariant {
    RuleVariant { requirements, nearest, stochastic }
}

impl RuleTable {
    /// The request without its seed, if the rule has nothing to round with it, and not coalesced if no index can repeat.
    #[inline]
    pub(super) fn as_heeded<'a>(&self, request: &Request<'a>) -> Request<'a> {
        let coalesce = request.coalesce && !matches!(request.indices, Integers::Counting(_));
        Request { seed: self.stochastic_reference.and(request.seed), coalesce, ..*request }
    }

    #[inline]
    pub(super) fn reference(&self, request: &Request) -> Routine {
        request.seed.and(self.stochastic_reference).unwrap_or(self.function.reference)
    }

    /// The routine of the selected variant, unless the call would wait on memory in any variant,
    /// and AVX-512 would only make it wait at a lower clock. The request is [heeded](Self::as_heeded).
    #[inline]
    pub(super) fn routine(&self, request: &Request, is_large: bool) -> Routine {
        let waits = request.width < NARROW_ROW && is_large;
        let instead = || self.dispatch.find(|variant| variant.isa() == "avx2");
        let variant = (waits && cpu::is_slowed_by_avx512())
            .then(instead)
            .flatten()
            .unwrap_or_else(|| self.selected());
        let lower = || self.dispatch.find(|variant| variant.stochastic.is_some())?.routine(request);
        variant.routine(request).or_else(lower).expect("the portable variant has every routine")
    }
}

impl RuleVariant {
    /// The widths that have a fully unrolled routine. Any other runs the general one.
    pub fn block_sizes(&self) -> impl Iterator<Item = usize> + use<> {
        let on_gpu = self.requirements.module.map_or(&[][..], |module| module.block_sizes);
        self.nearest.1.iter().map(|&(width, _)| width).chain(on_gpu.iter().copied())
    }

    #[inline]
    pub(super) fn rounds_stochastically(&self) -> bool {
        self.stochastic.is_some()
    }

    /// `None` if it cannot round as is asked.
    #[inline]
    pub(super) fn routine(&self, request: &Request) -> Option<Routine> {
        let (general, unrolled) =
            if request.seed.is_some() { self.stochastic? } else { self.nearest };
        Some(
            unrolled
                .iter()
                .find(|&&(size, _)| size == request.width)
                .map_or(general, |&(_, routine)| routine),
        )
    }
}

impl fmt::Display for RuleVariant {
    /// As its ISA.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.isa())
    }
}
