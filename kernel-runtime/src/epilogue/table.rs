//! The variants of an epilogue, and the choice among them.

use std::fmt;
use std::marker::PhantomData;

use super::routine::{EpilogueParameter, Formula, Routine, portable};
use crate::dispatch::{Listing, Requirements, Selection};
use crate::gpu::listing::PTX;

/// What an `#[epilogue]` function from `X` to `Y` was compiled into.
pub struct EpilogueTable<X, Y> {
    pub(super) name: &'static str,
    pub(super) parameters: &'static [EpilogueParameter],
    /// The function as written.
    pub(super) reference: [Routine; 2],
    pub(super) zero_sign_is_free: bool,
    variants: &'static [EpilogueVariant],
    selection: Selection,
    types: PhantomData<fn(X) -> Y>,
}

/// An epilogue's code for one ISA.
pub struct EpilogueVariant {
    requirements: Requirements,
    /// For lines that are columns of C, and for lines that are rows.
    pub(super) routines: [Routine; 2],
    ptx: Option<&'static str>,
}

#[doc(hidden)]
pub const fn epilogue_variant(
    requirements: Requirements,
    routines: [Routine; 2],
) -> EpilogueVariant {
    EpilogueVariant { requirements, routines, ptx: None }
}

#[doc(hidden)]
pub const fn portable_epilogue<F: Formula<N>, const N: usize>() -> EpilogueVariant {
    let routines = [portable::<F, N, false, false>, portable::<F, N, true, false>];
    epilogue_variant(Requirements::PORTABLE, routines)
}

/// No CPU can run it, so its routines are never called.
pub const fn ptx_epilogue<F: Formula<N>, const N: usize>(module: Listing) -> EpilogueVariant {
    EpilogueVariant { requirements: PTX, ptx: Some(module.text()), ..portable_epilogue::<F, N>() }
}

/// # Safety
///
/// Each variant computes `F` under the contract of `EpilogueArgs` on any CPU that meets its
/// requirements, and the last is portable.
pub const unsafe fn epilogue_table<F: Formula<N>, const N: usize>(
    name: &'static str,
    variants: &'static [EpilogueVariant],
) -> EpilogueTable<F::Input, F::Output> {
    EpilogueTable {
        name,
        parameters: F::PARAMETERS,
        reference: [portable::<F, N, false, true>, portable::<F, N, true, true>],
        zero_sign_is_free: F::ZERO_SIGN_IS_FREE,
        variants,
        selection: Selection::new(),
        types: PhantomData,
    }
}

impl<X, Y> EpilogueTable<X, Y> {
    /// The name of the function.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Every variant for this architecture, best first. The last is portable.
    pub fn variants(&self) -> &'static [EpilogueVariant] {
        self.variants
    }

    /// The variant that products use: the first that this CPU runs and `KERNELS_ISA` allows.
    #[inline]
    pub fn selected(&self) -> &'static EpilogueVariant {
        self.selection.of(self.variants, |variant| variant.requirements)
    }
}

impl EpilogueVariant {
    /// The ISA, such as `"avx512"`.
    pub fn isa(&self) -> &'static str {
        self.requirements.isa
    }

    /// The CPU features that its instructions need, named as in `#[target_feature]`.
    pub fn features(&self) -> &'static [&'static str] {
        self.requirements.features
    }

    /// Whether this CPU has those features.
    pub fn can_run(&self) -> bool {
        self.requirements.can_run()
    }

    /// The text of its module, if its ISA is `"ptx"`.
    pub fn ptx(&self) -> Option<&'static str> {
        self.ptx
    }
}

impl<X, Y> fmt::Debug for EpilogueTable<X, Y> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = f.debug_struct("EpilogueTable");
        table.field("name", &self.name).field("variants", &self.variants).finish()
    }
}

impl fmt::Debug for EpilogueVariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut variant = f.debug_struct("EpilogueVariant");
        variant.field("isa", &self.isa()).field("features", &self.features()).finish()
    }
}

impl fmt::Display for EpilogueVariant {
    /// As its ISA.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.isa())
    }
}
