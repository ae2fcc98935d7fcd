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
