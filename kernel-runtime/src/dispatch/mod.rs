//! What every kind of kernel has: a list of variants, the choice among them, and their listings.

mod ptx;
mod samples;
mod table;
mod vectorized;

pub use self::ptx::{PtxModule, fill_holes};
pub use self::samples::{Agreement, Numbers, SampleList, Samples, are_same};
pub(crate) use self::table::{Compiled, Dispatch, impl_table};
pub use self::table::{Identity, identity};
pub(crate) use self::vectorized::{vectorized, widely_vectorized};
use crate::cpu::{self, TIERS};
use crate::settings;

/// What a variant runs on.
#[derive(Clone, Copy, Debug)]
#[doc(hidden)]
pub struct Requirements {
    pub(crate) isa: &'static str,
    /// Derived from its instructions, and named as in `#[target_feature]`.
    pub(crate) features: &'static [&'static str],
    /// For a GPU. No CPU can run such a variant, so its routines are never called.
    pub(crate) module: Option<&'static PtxModule>,
}

impl Requirements {
    pub const PORTABLE: Self = Self::cpu("portable", &[]);

    pub const fn cpu(isa: &'static str, features: &'static [&'static str]) -> Self {
        Self { isa, features, module: None }
    }

    pub fn can_run(&self) -> bool {
        TIERS.contains(&self.isa) && self.features.iter().all(|feature| cpu::has(feature))
    }

    /// Whether it can run and `KERNELS_ISA` allows it.
    pub fn can_be_selected(&self) -> bool {
        let rank = |isa| TIERS.iter().position(|&tier| tier == isa);
        self.can_run() && rank(self.isa) >= settings::isa().and_then(rank)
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

    /// Every routine of the variant, each under its name. Where the variant is not assembled, as
    /// for another architecture, only the main ones.
    pub const fn text(&self) -> &'static str {
        self.text
    }
}
