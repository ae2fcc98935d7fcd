//! Sets of CPU features: what a target may use, and what its instructions turn out to need.

use std::ops::{BitOr, BitOrAssign};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features(u32);

/// As in `#[target_feature]`, in the order of their bits.
const NAMES: &str = "avx avx2 avx512bf16 avx512bw avx512dq avx512f avx512fp16 avx512vl avx512vnni \
                     avx512vpopcntdq avxvnni bmi2 dotprod f16c fma fp16 neon";

impl Features {
    pub const NONE: Self = Self(0);
    pub const AVX: Self = Self(1 << 0);
    pub const AVX2: Self = Self(1 << 1);
    pub const AVX512BF16: Self = Self(1 << 2);
    pub const AVX512BW: Self = Self(1 << 3);
    pub const AVX512DQ: Self = Self(1 << 4);
    pub const AVX512F: Self = Self(1 << 5);
    pub const AVX512FP16: Self = Self(1 << 6);
    pub const AVX512VL: Self = Self(1 << 7);
    pub const AVX512VNNI: Self = Self(1 << 8);
    pub const AVX512VPOPCNTDQ: Self = Self(1 << 9);
    pub const AVXVNNI: Self = Self(1 << 10);
    pub const BMI2: Self = Self(1 << 11);
    pub const DOTPROD: Self = Self(1 << 12);
    pub const F16C: Self = Self(1 << 13);
    pub const FMA: Self = Self(1 << 14);
    pub const FP16: Self = Self(1 << 15);
    pub const NEON: Self = Self(1 << 16);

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

    pub fn names(self) -> Vec<&'static str> {
        let present = NAMES.split(' ').enumerate().filter(|(bit, _)| self.0 >> bit & 1 == 1);
        present.map(|(_, name)| name).collect()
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
