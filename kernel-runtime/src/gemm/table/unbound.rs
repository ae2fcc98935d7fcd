//! The table of a kernel that has parameters, before it is given them.

use std::fmt;

use super::kernel::Parameters;
use super::{Fold, Function, Table, Variant, table};
use crate::dispatch::{Dispatch, Identity, Numbers, Samples};
use crate::number::ElementType;
use crate::{Error, Number};

/// The variants of a `#[microkernel]` function that has parameters after its third.
///
/// No product takes it: `name::with(..)` gives the [`Table`] for some values of them.
pub struct UnboundTable<A, B, Acc> {
    table: Table<A, B, Acc>,
    parameters: &'static [ElementType],
}

/// # Safety
///
/// As for [`table`], with no fixed size.
pub const unsafe fn unbound_table<F: Fold>(
    identity: &'static Identity,
    variants: &'static [Variant],
    parameters: &'static [ElementType],
) -> UnboundTable<F::A, F::B, F::Acc> {
    // SAFETY: the variants implement `F`, and none has a fixed routine.
    UnboundTable { table: unsafe { table::<F>(identity, variants, None) }, parameters }
}

/// Each of `words` is a parameter's value, repeated.
#[inline]
#[doc(hidden)]
pub const fn bind_table<A: Number, B: Number, Acc: Number>(
    unbound: &UnboundTable<A, B, Acc>,
    words: &[u64],
) -> Table<A, B, Acc> {
    let (table, mut parameters) = (&unbound.table, *Parameters::NONE);
    parameters.0.split_at_mut(words.len()).0.copy_from_slice(words);
    let (dispatch, function) = (Dispatch { ..table.dispatch }, Function { ..table.function });
    Table { dispatch, function, parameters, parameter_count: unbound.parameters.len(), ..*table }
}

impl<A, B, Acc> UnboundTable<A, B, Acc> {
    /// The name of the annotated function.
    pub fn name(&self) -> &'static str {
        self.table.name()
    }

    /// The variants for this architecture, best first. The last is portable.
    pub fn variants(&self) -> &'static [Variant] {
        self.table.variants()
    }

    /// The variant that calls use: the first that this CPU runs and `KERNELS_ISA` allows.
    pub fn selected(&self) -> &'static Variant {
        self.table.selected()
    }
}

impl<A: Number, B: Number, Acc: Number> UnboundTable<A, B, Acc> {
    /// As [`Table::verify`], for some values of the parameters. Floats are from 1/16 to 1.
    pub fn verify(&self) -> Result<(), Error> {
        let mut samples = Samples::new(0, Numbers::Positive);
        let words: Vec<u64> = self.parameters.iter().map(|&ty| samples.word(ty)).collect();
        bind_table(self, &words).verify()
    }
}

impl<A, B, Acc> fmt::Debug for UnboundTable<A, B, Acc> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UnboundTable")
            .field("name", &self.name())
            .field("variants", &self.variants())
            .finish()
    }
}
