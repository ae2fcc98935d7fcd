//! What holds for the variants of a kernel of any family.

use kernels::Listing;

use crate::expected::{self, Tier};

/// A kernel may do without `avx`, which lacks fused multiply-add.
const REQUIRED_ISAS: [&str; 3] = ["avx512", "avx2", "neon"];

#[derive(Debug)]
pub struct Variant {
    pub isa: &'static str,
    pub features: &'static [&'static str],
    pub can_run: bool,
}

/// A kernel whose `verify()` has passed, and so has run each variant that can run.
pub struct Kernel {
    pub name: &'static str,
    pub variants: Vec<Variant>,
    /// The ISA of the selected variant.
    pub selected: &'static str,
    /// `None` where `ASSEMBLY` is private.
    pub listings: Option<&'static [Listing]>,
}

/// Verifies a table and confirms its [`Kernel`]. The families' tables have the same methods, but
/// share no trait.
macro_rules! confirm {
    ($table:expr, $listings:expr) => {{
        let table = $table;
        table.verify().unwrap();
        let variants = table.variants().iter().map(|variant| $crate::kernel::Variant {
            isa: variant.isa(),
            features: variant.features(),
            can_run: variant.can_run(),
        });
        let (name, selected) = (table.name(), table.selected().isa());
        $crate::kernel::Kernel { name, variants: variants.collect(), selected, listings: $listings }
            .confirm()
    }};
}
pub(crate) use confirm;

impl Kernel {
    /// Confirms that it was compiled for every architecture, that the expected variants ran, and
    /// that its machine code needs no more than its variants say.
    pub fn confirm(&self) {
        for (isa, listings) in REQUIRED_ISAS.iter().filter_map(|&isa| Some((isa, self.listings?))) {
            let is_enabled = isa != "avx512" || cfg!(feature = "avx512");
            let is_listed = listings.iter().any(|listing| listing.isa() == isa);
            assert_eq!(is_listed, is_enabled, "whether {} has an {isa} variant", self.name);
        }
        if let Some(tiers) = expected::tiers() {
            self.confirm_ran(&tiers);
        }
        // An emulator would only decode the same bytes again, slowly.
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        if crate::emulator().is_none() {
            crate::machine_code::confirm(self);
        }
    }

    fn confirm_ran(&self, tiers: &[Tier]) {
        let name = self.name;
        for variant in self.variants.iter().filter(|variant| variant.can_run) {
            let is_expected = tiers.iter().any(|tier| tier.isa == variant.isa);
            assert!(is_expected, "{name} ran {variant:?}, which this CPU should not");
        }
        tiers.iter().for_each(|tier| self.confirm_tier(tier));

        let cap = std::env::var("KERNELS_ISA").ok();
        let allowed =
            tiers.iter().skip_while(|tier| cap.as_ref().is_some_and(|cap| *cap != tier.isa));
        let runs = |isa: &&str| self.variants.iter().any(|it| it.can_run && it.isa == *isa);
        let wanted = allowed.map(|tier| tier.isa.as_str()).find(runs);
        assert_eq!(Some(self.selected), wanted, "the variant of {name} that was selected");
    }

    fn confirm_tier(&self, tier: &Tier) {
        let (name, isa) = (self.name, &tier.isa);
        let uses = |variant: &Variant, features: &[String]| {
            features.iter().any(|feature| variant.features.contains(&feature.as_str()))
        };
        let of_tier: Vec<_> = self.variants.iter().filter(|variant| variant.isa == isa).collect();
        // The plain variant comes last, after those with extensions.
        let Some(plain) = of_tier.last() else {
            return assert_eq!(isa, "avx", "{name} has no such variant on this architecture");
        };
        // What the plain variant uses too says nothing of the others.
        let mut extensions = tier.present.clone();
        extensions.retain(|feature| !plain.features.contains(&feature.as_str()));
        for variant in &of_tier {
            if uses(variant, &tier.absent) {
                assert!(!variant.can_run, "{name} ran {variant:?}, which this CPU should not");
            } else if uses(variant, &extensions) || std::ptr::eq(*variant, *plain) {
                assert!(variant.can_run, "{name} did not run {variant:?}");
            }
        }
    }
}
