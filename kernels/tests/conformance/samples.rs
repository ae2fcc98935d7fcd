//! Inputs that are the same on every machine, and a digest of the results.

use kernels::{Number, bf16, f16};

pub trait Sample: Number + Default {
    /// Integers take their whole range, and floats that from -2 to 2 with every bit in use.
    fn from_random(bits: u64) -> Self;

    /// Its bits, but for what kernels leave free: a NaN's and a zero's sign.
    fn canonical(self) -> u64;
}

macro_rules! samples {
    ($($ty:ty),*: $from_random:expr, $canonical:expr) => {$(
        impl Sample for $ty {
            fn from_random(bits: u64) -> Self {
                ($from_random as fn(u64) -> Self)(bits)
            }

            fn canonical(self) -> u64 {
                ($canonical as fn(Self) -> u64)(self)
            }
        }
    )*};
}

samples!(i8, u8, i16, u16, i32, u32, i64, u64: |bits| bits as _, |x| i128::from(x) as u64);
samples!(f64: |bits| (bits >> 11) as f64 / (1u64 << 51) as f64 - 2.0, canonical_float);
samples!(f32: |bits| (bits >> 40) as f32 / (1 << 22) as f32 - 2.0, canonical_float);
// `half` rounds an `f64` differently from one CPU to the next, but not an `f32`.
samples!(f16, bf16: |bits| Self::from_f32(f32::from_random(bits)), canonical_float);

fn canonical_float(value: impl Into<f64>) -> u64 {
    let value = value.into();
    if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() }
}

pub struct Samples(u64);

impl Samples {
    pub fn new() -> Self {
        Self(0)
    }

    /// SplitMix64, written out because the digests depend on every bit of it.
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn take<T: Sample>(&mut self, count: usize) -> Vec<T> {
        (0..count).map(|_| T::from_random(self.bits())).collect()
    }
}

/// FNV-1a over whole values.
pub struct Digest(u64);

impl Digest {
    pub fn new() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }

    pub fn add<T: Sample>(&mut self, values: &[T]) {
        for &value in values {
            // The rotation brings high bits, which a product only loses, back down.
            self.0 = (self.0 ^ value.canonical()).wrapping_mul(0x0100_0000_01b3).rotate_left(29);
        }
    }

    #[track_caller]
    pub fn assert_is(&self, expected: u64) {
        assert!(self.0 == expected, "the digest is {:#018x}, not {expected:#018x}", self.0);
    }
}
