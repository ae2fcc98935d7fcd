//! `exp`, `ln`, `sin` and their kin, as kernels compute them.
//!
//! Each returns the same bits on every platform, and all but the powers are within 3 ulp. In an annotated
//! function, `x.exp()` means [`exp(x)`](exp()), and so on for the others, and either may be written.
//!
//! ```
//! assert_eq!(kernels::math::erf(0.5f32), 0.5204999);
//! ```

use std::ops::{Div, Mul};

use kernel_macros::{elementary, method};
use kernel_runtime::private::zip_rows;
use kernel_runtime::{Row, RowOperand};

mod sealed {
    pub trait Sealed {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
    impl Sealed for super::Row {}

    /// What can raise a `T` to a power.
    pub trait Exponent<T> {
        fn raise(self, base: T) -> T;
    }
}

/// Evaluates an `elementary!` call on these variables. Without the feature, `mul_add` is a call into the
/// C library, which makes each function several times slower.
macro_rules! with_fma {
    ($ty:ident::$name:ident($($argument:ident),*)) => {{
        #[cfg(all(target_arch = "x86_64", not(target_feature = "fma")))]
        #[target_feature(enable = "fma")]
        #[inline]
        fn fused($($argument: $ty),*) -> $ty {
            plain($($argument),*)
        }

        #[inline(always)]
        fn plain($($argument: $ty),*) -> $ty {
            elementary!($ty::$name($($argument),*))
        }

        #[cfg(all(target_arch = "x86_64", not(target_feature = "fma")))]
        return match is_x86_feature_detected!("fma") {
            // SAFETY: the CPU has the feature.
            true => unsafe { fused($($argument),*) },
            false => out_of_line(|| plain($($argument),*)),
        };
        #[cfg(not(all(target_arch = "x86_64", not(target_feature = "fma"))))]
        plain($($argument),*)
    }};
}

#[cfg(all(target_arch = "x86_64", not(target_feature = "fma")))]
#[cold]
#[inline(never)]
fn out_of_line<T>(compute: impl FnOnce() -> T) -> T {
    compute()
}

/// Tells the optimiser which branch to keep out of the way.
#[cold]
#[inline]
fn rarely() {}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident, $method:ident;)*) => {
        /// The types that these functions take: `f32`, `f64` and, in a rule or a row kernel, [`Row`].
        pub trait Real: sealed::Sealed + Copy {
            $(#[doc(hidden)] fn $method(self) -> Self;)*
            #[doc(hidden)]
            fn __powi(self, exponent: i32) -> Self;
            #[doc(hidden)]
            #[inline]
            fn __powf(self, exponent: impl sealed::Exponent<Self>) -> Self {
                exponent.raise(self)
            }
        }

        $($(#[$doc])* #[method] #[inline] pub fn $name<T: Real>(x: T) -> T { x.$method() })*

        impl Real for f32 {
            $(#[inline] fn $method(self) -> Self { let x = self; with_fma!(f32::$name(x)) })*
            #[inline]
            fn __powi(self, exponent: i32) -> Self {
                by_squaring(self, exponent)
            }
        }

        impl Real for f64 {
            $(#[inline] fn $method(self) -> Self { let x = self; with_fma!(f64::$name(x)) })*
            #[inline]
            fn __powi(self, exponent: i32) -> Self {
                by_squaring(self, exponent)
            }
        }

        impl Real for Row {
            $(#[inline] fn $method(self) -> Self { self.map($name) })*
            #[inline]
            fn __powi(self, exponent: i32) -> Self {
                self.map(|x| by_squaring(x, exponent))
            }
        }
    };
}

functions! {
    /// e to the power `x`.
    exp, __exp;
    /// 2 to the power `x`.
    exp2, __exp2;
    /// `exp(x) - 1`, accurate near zero too.
    exp_m1, __exp_m1;
    /// The natural logarithm.
    ln, __ln;
    /// `ln(1 + x)`, accurate near zero too.
    ln_1p, __ln_1p;
    /// The sine. It is NaN beyond ±2²¹ in `f32`, and ±2⁴⁵ in `f64`.
    sin, __sin;
    /// The cosine. It is NaN where [`sin()`] is.
    cos, __cos;
    /// The hyperbolic tangent.
    tanh, __tanh;
    /// The error function.
    erf, __erf;
}

/// `x` to any power, with the special cases of the C library's `pow`. The exponent is of the same type, or
/// an `f32` for a [`Row`]. It is within 3 ulp, or in `f32` within 5 if the exponent is beyond ±64.
#[method]
#[inline]
pub fn powf<T: Real>(x: T, exponent: impl sealed::Exponent<T>) -> T {
    x.__powf(exponent)
}

/// `x` to an integer power `n`, by multiplying. It is within `|n| + 1` ulp. In a kernel `n` is a literal.
#[method]
#[inline]
pub fn powi<T: Real>(x: T, n: i32) -> T {
    x.__powi(n)
}

impl sealed::Exponent<f32> for f32 {
    #[inline]
    fn raise(self, base: f32) -> f32 {
        let exponent = self;
        with_fma!(f32::powf(base, exponent))
    }
}

impl sealed::Exponent<f64> for f64 {
    #[inline]
    fn raise(self, base: f64) -> f64 {
        let exponent = self;
        with_fma!(f64::powf(base, exponent))
    }
}

impl<T: RowOperand> sealed::Exponent<Row> for T {
    fn raise(self, base: Row) -> Row {
        zip_rows(base, self, powf)
    }
}

/// From the exponent's highest bit down, which is the compiler's order.
#[inline]
fn by_squaring<T: Copy + From<f32> + Mul<Output = T> + Div<Output = T>>(x: T, exponent: i32) -> T {
    let (one, magnitude) = (T::from(1.0), exponent.unsigned_abs());
    let Some(highest) = magnitude.checked_ilog2() else { return one };
    let step =
        |power: T, bit| if magnitude >> bit & 1 == 1 { power * power * x } else { power * power };
    let power = (0..highest).rev().fold(x, step);
    if exponent < 0 { one / power } else { power }
}
