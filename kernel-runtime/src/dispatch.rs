//! Choosing among a kernel's variants.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::cpu::{self, TIERS};
use crate::settings;

/// What a variant needs of the CPU.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Requirements {
    pub isa: &'static str,
    /// Derived from its instructions, and named as in `#[target_feature]`.
    pub features: &'static [&'static str],
}

impl Requirements {
    pub const PORTABLE: Self = Self { isa: "portable", features: &[] };

    pub fn can_run(&self) -> bool {
        TIERS.contains(&self.isa) && self.features.iter().all(|feature| cpu::has(feature))
    }

    /// Whether it can run and `KERNELS_ISA` allows it.
    pub fn can_be_selected(&self) -> bool {
        let rank = |isa| TIERS.iter().position(|&tier| tier == isa);
        self.can_run() && rank(self.isa) >= settings::isa().and_then(rank)
    }
}

/// Remembers which of a table's variants is the first that can be selected.
#[derive(Debug)]
pub struct Selection(AtomicUsize);

impl Selection {
    #[allow(clippy::new_without_default, reason = "tables are built in constants")]
    pub const fn new() -> Self {
        Self(AtomicUsize::new(usize::MAX))
    }

    /// The list must be the same at each call, and end in a portable variant.
    #[inline]
    pub fn of<'v, V>(&self, variants: &'v [V], needs: fn(&V) -> Requirements) -> &'v V {
        variants.get(self.0.load(Ordering::Relaxed)).unwrap_or_else(|| self.choose(variants, needs))
    }

    #[cold]
    fn choose<'v, V>(&self, variants: &'v [V], needs: fn(&V) -> Requirements) -> &'v V {
        let first = variants.iter().position(|variant| needs(variant).can_be_selected());
        let first = first.expect("every table ends in a portable variant");
        self.0.store(first, Ordering::Relaxed);
        &variants[first]
    }
}

/// The assembly of one variant.
#[derive(Clone, Copy, Debug)]
pub struct Listing {
    requirements: Requirements,
    text: &'static str,
}

#[doc(hidden)]
pub const fn listing(requirements: Requirements, text: &'static str) -> Listing {
    Listing { requirements, text }
}

impl Listing {
    /// The variant's ISA, such as `"avx512"`.
    pub const fn isa(&self) -> &'static str {
        self.requirements.isa
    }

    /// The CPU features that its instructions need, named as in `#[target_feature]`.
    pub const fn features(&self) -> &'static [&'static str] {
        self.requirements.features
    }

    /// Every routine of the variant, each under its name.
    pub const fn text(&self) -> &'static str {
        self.text
    }
}
