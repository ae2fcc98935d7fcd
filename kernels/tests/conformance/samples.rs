//! Inputs that are the same on every machine, and a digest of the results.

use kernels::Number;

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

    /// Integers over their whole range, or floats from -2 to 2 with every bit in use.
    pub fn take<T: Number>(&mut self, count: usize) -> Vec<T> {
        let sample = |bits: u64| match T::IS_FLOAT {
            // `half` rounds an `f64` differently from one CPU to the next, but not an `f32`.
            true if size_of::<T>() < 8 => T::of_f64((bits >> 40) as f64 / (1 << 22) as f64 - 2.0),
            true => T::of_f64((bits >> 11) as f64 / (1u64 << 51) as f64 - 2.0),
            false => T::of_i64(bits as i64),
        };
        (0..count).map(|_| sample(self.bits())).collect()
    }
}

/// FNV-1a over whole values. It ignores what kernels leave free: a NaN's bits and a zero's sign.
pub struct Digest(u64);

impl Digest {
    pub fn new() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }

    pub fn add<T: Number>(&mut self, values: &[T]) {
        for &value in values {
            let bits = match T::IS_FLOAT {
                true if value.as_f64().is_nan() => u64::MAX,
                true => (value.as_f64() + 0.0).to_bits(),
                false => value.as_i64() as u64,
            };
            // The rotation brings high bits, which a product only loses, back down.
            self.0 = (self.0 ^ bits).wrapping_mul(0x0100_0000_01b3).rotate_left(29);
        }
    }

    #[track_caller]
    pub fn assert_is(&self, expected: u64) {
        assert!(self.0 == expected, "the digest is {:#018x}, not {expected:#018x}", self.0);
    }
}
