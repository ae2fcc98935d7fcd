//! Sets of CPU features: what a target may use, and what its instructions turn out to need.

use std::ops::{BitOr, BitOrAssign};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features(u32);

/// Each is named as in `#[target_feature]`, but in capitals.
macro_rules! features {
    ($($name:ident)*) => {
        const NAMES: &[&str] = &[$(stringify!($name)),*];

        #[allow(clippy::upper_case_acronyms, reason = "they are the constants' names")]
        enum Bit { $($name),* }

        impl Features { $(pub const $name: Self = Self(1 << Bit::$name as u32);)* }
    };
}

features! {
    AVX AVX2 AVX512BF16 AVX512BW AVX512DQ AVX512F AVX512FP16 AVX512VL AVX512VNNI AVX512VPOPCNTDQ
    AVXVNNI BMI2 DOTPROD F16C FMA FP16 NEON
}

impl Features {
    pub const NONE: Self = Self(0);

    pub fn contains(self, other: Self) -> bool {
        other.0 & !self.0 == 0
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Every subset, each after those that it contains.
    pub fn subsets(self) -> impl Iterator<Item = Self> {
        let next = move |last: &Self| Some(Self(last.0.wrapping_sub(self.0) & self.0));
        std::iter::successors(Some(Self::NONE), next).take(1 << self.0.count_ones())
    }

    pub fn names(self) -> Vec<String> {
        let present = NAMES.iter().enumerate().filter(|(bit, _)| self.0 >> bit & 1 == 1);
        present.map(|(_, name)| name.to_lowercase()).collect()
    }
}

impl BitOr for Features {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Features {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
