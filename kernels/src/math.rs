//! `exp`, `ln`, `tanh` and `erf` as kernels compute them.
//!
//! Each is within 3 ulp, and returns the same bits on every platform. In an annotated function,
//! `x.exp()` means [`exp(x)`](exp), and so on for the others.
//!
//! ```
//! assert_eq!(kernels::math::erf(0.5f32), 0.5204999);
//! ```

use kernel_macros::elementary;
use kernel_runtime::Row;
use kernel_runtime::private::map_row;

/// The types that these functions take: `f32`, `f64` and, in a rule, [`Row`].
pub trait Real: sealed::Sealed + Copy {
    #[doc(hidden)]
    fn __exp(self) -> Self;
    #[doc(hidden)]
    fn __ln(self) -> Self;
    #[doc(hidden)]
    fn __tanh(self) -> Self;
    #[doc(hidden)]
    fn __erf(self) -> Self;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
    impl Sealed for super::Row {}
}

/// e to the power `x`.
pub fn exp<T: Real>(x: T) -> T {
    x.__exp()
}

/// The natural logarithm.
pub fn ln<T: Real>(x: T) -> T {
    x.__ln()
}

/// The hyperbolic tangent.
pub fn tanh<T: Real>(x: T) -> T {
    x.__tanh()
}

/// The error function.
pub fn erf<T: Real>(x: T) -> T {
    x.__erf()
}

impl Real for f32 {
    #[inline]
    fn __exp(self) -> Self {
        elementary!(f32::exp(self))
    }

    #[inline]
    fn __ln(self) -> Self {
        elementary!(f32::ln(self))
    }

    #[inline]
    fn __tanh(self) -> Self {
        elementary!(f32::tanh(self))
    }

    #[inline]
    fn __erf(self) -> Self {
        elementary!(f32::erf(self))
    }
}

impl Real for f64 {
    #[inline]
    fn __exp(self) -> Self {
        elementary!(f64::exp(self))
    }

    #[inline]
    fn __ln(self) -> Self {
        elementary!(f64::ln(self))
    }

    #[inline]
    fn __tanh(self) -> Self {
        elementary!(f64::tanh(self))
    }

    #[inline]
    fn __erf(self) -> Self {
        elementary!(f64::erf(self))
    }
}

impl Real for Row {
    fn __exp(self) -> Self {
        map_row(self, exp)
    }

    fn __ln(self) -> Self {
        map_row(self, ln)
    }

    fn __tanh(self) -> Self {
        map_row(self, tanh)
    }

    fn __erf(self) -> Self {
        map_row(self, erf)
    }
}
