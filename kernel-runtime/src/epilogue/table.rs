//! The variants of an epilogue, and the choice among them.

use std::fmt;
use std::marker::PhantomData;

use super::routine::{EpilogueParameter, Formula, Routine, portable};
use crate::dispatch::{Agreement, Dispatch, Identity, Requirements, impl_table};

/// What an `#[epilogue]` function from `X` to `Y` was compiled into.
pub struct EpilogueTable<X, Y> {
    pub(super) dispatch: Dispatch<EpilogueVariant>,
    pub(super) parameters: &'static [EpilogueParameter],
    /// The function as written.
    pub(super) reference: [Routine; 2],
    pub(super) agreement: Agreement,
    types: PhantomData<fn(X) -> Y>,
}

/// An epilogue's code for one ISA.
pub struct EpilogueVariant {
    requirements: Requirements,
    /// For lines that are columns of C, and for lines that are rows.
    pub(super) routines: [Routine; 2],
}

impl_table!(EpilogueTable<X, Y>, EpilogueVariant);

#[doc(hidden)]
pub const fn epilogue_variant(
    requirements: Requirements,
    routines: [Routine; 2],
) -> EpilogueVariant {
    EpilogueVariant { requirements, routines }
}

#[doc(hidden)]
pub const fn portable_epilogue<F: Formula<N>, const N: usize>() -> [Routine; 2] {
    [portable::<F, N, false, false>, portable::<F, N, true, false>]
}

/// # Safety
///
/// Each variant computes `F` under the contract of `EpilogueArgs` on any CPU that meets its
/// requirements, and the last is portable.
pub const unsafe fn epilogue_table<F: Formula<N>, const N: usize>(
    identity: &'static Identity,
    variants: &'static [EpilogueVariant],
) -> EpilogueTable<F::Input, F::Output> {
    EpilogueTable {
        dispatch: Dispatch { identity, variants },
        parameters: F::PARAMETERS,
        reference: [portable::<F, N, false, true>, portable::<F, N, true, true>],
        agreement: Agreement { zero_sign_is_free: F::ZERO_SIGN_IS_FREE, fast_math: F::FAST_MATH },
        types: PhantomData,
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
