//! The list of variants that is inside every kind of table.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use super::Requirements;
use crate::Error;

/// The part of a table that exists once in a program, even if the rest is copied into several crates.
#[doc(hidden)]
pub struct Identity {
    /// The annotated function's.
    pub(crate) name: &'static str,
    /// The position of the first variant that can be selected, once that is known.
    selected: AtomicUsize,
    /// That variant's routine of fixed size, or null, so that a tiny product is one load and one call.
    pub(crate) fixed: AtomicPtr<()>,
}

#[doc(hidden)]
pub const fn identity(name: &'static str) -> Identity {
    Identity { name, selected: AtomicUsize::new(usize::MAX), fixed: AtomicPtr::new(null_mut()) }
}

pub struct Dispatch<V: 'static> {
    pub identity: &'static Identity,
    /// Best first. The last is portable.
    pub variants: &'static [V],
}

impl<V: Compiled> Dispatch<V> {
    #[inline]
    pub fn selected(&self) -> &'static V {
        let known = self.identity.selected.load(Ordering::Relaxed);
        self.variants.get(known).unwrap_or_else(|| self.select())
    }

    #[cold]
    fn select(&self) -> &'static V {
        let first = self.variants.iter().position(|it| it.requirements().can_be_selected());
        let first = first.expect("every table ends in a portable variant");
        self.identity.selected.store(first, Ordering::Relaxed);
        &self.variants[first]
    }

    /// The best that passes `test`, among those that could be selected.
    pub fn find(&self, test: impl Fn(&V) -> bool) -> Option<&'static V> {
        self.variants.iter().find(|it| test(it) && it.requirements().can_be_selected())
    }

    /// Has `check` try each variant that this CPU can run, selected or not, and describe a fault.
    pub fn verify(&self, check: impl Fn(&V) -> Result<(), String>) -> Result<(), Error> {
        self.variants.iter().filter(|it| it.requirements().can_run()).try_for_each(|variant| {
            let (kernel, isa) = (self.identity.name, variant.requirements().isa);
            check(variant).map_err(|case| Error::Verification { kernel, isa, case })
        })
    }
}

/// A kernel's code for one ISA.
pub trait Compiled {
    fn requirements(&self) -> &Requirements;
}

/// Gives a table, which has a field `dispatch`, and its variant, which has a field `requirements`,
/// what every family's offer.
macro_rules! impl_table {
    ($table:ident $(<$($parameter:ident),+>)?, $variant:ty) => {
        impl$(<$($parameter),+>)? $table$(<$($parameter),+>)? {
            /// The name of the annotated function.
            pub fn name(&self) -> &'static str {
                self.dispatch.identity.name
            }

            /// The variants for this architecture, best first. The last is portable.
            pub fn variants(&self) -> &'static [$variant] {
                self.dispatch.variants
            }

            /// The variant that calls use: the first that this CPU runs and `KERNELS_ISA` allows.
            #[inline]
            pub fn selected(&self) -> &'static $variant {
                self.dispatch.selected()
            }
        }

        impl$(<$($parameter),+>)? fmt::Debug for $table$(<$($parameter),+>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut table = f.debug_struct(stringify!($table));
                table.field("name", &self.name()).field("variants", &self.variants()).finish()
            }
        }

        impl $crate::dispatch::Compiled for $variant {
            fn requirements(&self) -> &$crate::dispatch::Requirements {
                &self.requirements
            }
        }

        impl $variant {
            /// The ISA: `"avx512"`, `"avx2"`, `"avx"`, `"neon"`, `"ptx"` or `"portable"`.
            pub fn isa(&self) -> &'static str {
                self.requirements.isa
            }

            /// The CPU features that its instructions need, named as in `#[target_feature]`.
            pub fn features(&self) -> &'static [&'static str] {
                self.requirements.features
            }

            /// Whether this CPU and OS can run it, whatever `KERNELS_ISA` says.
            pub fn can_run(&self) -> bool {
                self.requirements.can_run()
            }

            /// The text of its module, if its ISA is `"ptx"`.
            pub fn ptx(&self) -> Option<&'static str> {
                self.requirements.module.map(|module| module.text)
            }
        }
    };
}
pub(crate) use impl_table;
