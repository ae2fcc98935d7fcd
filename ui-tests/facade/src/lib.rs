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
