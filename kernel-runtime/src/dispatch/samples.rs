//! The numbers on which variants are verified, and when two results count as the same.

use crate::number::{Number, from_bits};

const SPECIAL: [f64; 10] =
    [0.0, -0.0, 1.0, 0.5, -2.5, 1e-30, f32::MAX as f64, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

/// Which floats to draw. Integers are of every size, and are often at an end of their range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbers {
    /// From 1/16 to 1, which suits roots, logarithms and decay rates.
    Positive,
    /// From -2 to 2.
    Signed,
    /// Signed, with special values so rare that most sums have none.
    Special,
    /// Of every magnitude, and often special.
    Any,
}

/// The same values on every run.
pub struct Samples {
    state: u64,
    pub numbers: Numbers,
}

impl Samples {
    pub fn new(seed: usize, numbers: Numbers) -> Self {
        Self { state: seed as u64, numbers }
    }

    pub fn take<T: Number>(&mut self, count: usize) -> Vec<T> {
        (0..count).map(|_| from_bits(self.bits::<T>())).collect()
    }

    /// The next `T`, in the low bits.
    pub fn bits<T: Number>(&mut self) -> u64 {
        let (bits, float) = self.draw(T::IS_FLOAT, 8 * size_of::<T>() as u32);
        let value = float.map_or_else(|| from_bits(bits), T::of_f64);
        // What the function's `min` and `max` make of a signalling NaN depends on the target.
        crate::number::repeated(if value.as_f64().is_nan() { T::of_f64(f64::NAN) } else { value })
    }

    /// The bits of a number of `width` bits, unless it is to be this float.
    fn draw(&mut self, is_float: bool, width: u32) -> (u64, Option<f64>) {
        self.state = self.state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let bits = self.state ^ self.state >> 29;
        let (die, choice, top) = (bits >> 58, (bits >> 40) as usize, 1 << (width - 1));
        let unit = (bits << 6 >> 11) as f64 / (1u64 << 53) as f64;
        let float = match (self.numbers, die) {
            (_, ..16) if !is_float => return ([0, 1, 2, top - 1, top, u64::MAX][choice % 6], None),
            (_, ..32) if !is_float => return ((bits as i32 >> die) as u64, None),
            _ if !is_float => return (bits, None),
            (Numbers::Positive, _) => (1.0 + 15.0 * unit) / 16.0,
            // The least subnormal.
            (Numbers::Special | Numbers::Any, 0) if choice % 6 == 0 => return (1, None),
            (Numbers::Special, ..2) | (Numbers::Any, ..8) => SPECIAL[choice % SPECIAL.len()],
            (Numbers::Any, ..24) => return (bits, None),
            (Numbers::Any, _) => (4.0 * unit - 2.0) * f64::from(1 << (die % 5 * 2)),
            _ => 4.0 * unit - 2.0,
        };
        (bits, Some(float))
    }
}

/// Equal bit for bit, but for the payload of a NaN, and perhaps the sign of a zero.
pub fn are_same<T: Number>(found: T, expected: T, zero_sign_is_free: bool) -> bool {
    let (x, y) = (found.as_f64(), expected.as_f64());
    let signs_agree = zero_sign_is_free || x.is_sign_negative() == y.is_sign_negative();
    (x.is_nan() && y.is_nan()) || (found == expected && signs_agree)
}
