//! A library whose users write kernels without depending on `kernels` themselves.

pub use kernels::*;

/// The same again, further down.
pub mod inner {
    pub use kernels::*;
}

/// Defines an epilogue that multiplies by a constant.
#[macro_export]
macro_rules! scaling {
    ($name:ident, $factor:expr) => {
        /// Multiplies by a constant.
        #[$crate::epilogue(crate = $crate, isa = ["portable"])]
        #[inline]
        #[must_use]
        pub fn $name(sum: f32) -> f32 {
            sum * $factor
        }
    };
}

/// A kernel that each crate assembles for itself.
#[microkernel(isa = ["avx2", "neon"], inline)]
#[must_use]
pub fn sum_of_maxima(acc: i32, a: i32, b: i32) -> i32 {
    acc.wrapping_add(a.max(b))
}

/// Packs with this crate's copy of the table.
///
/// # Errors
///
/// A lack of memory.
#[inline(never)]
pub fn pack(b: MatRef<i32>) -> Result<Packed<i32>, Error> {
    Packed::rhs_for(sum_of_maxima::TABLE, b)
}

/// Helpers whose constants and callees are private to this crate.
pub mod curves {
    use kernels::helper;

    const COEFFICIENTS: [f32; 3] = [0.5, -2.0, 0.25];

    #[helper]
    #[allow(clippy::needless_range_loop, reason = "a macro cannot see the length of the array")]
    fn polynomial(x: f32) -> f32 {
        let mut sum = 0.0f32;
        for at in 0..3 {
            sum = sum.mul_add(x, COEFFICIENTS[at]);
        }
        sum
    }

    /// The positive part of `x² / 2 - 2x + 1/4`.
    #[helper]
    #[must_use]
    pub fn parabola(x: f32) -> f32 {
        kernels::activations::relu(polynomial(x))
    }
}
