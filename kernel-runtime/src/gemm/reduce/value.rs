//! The types of value that a row can be reduced over.

use half::{bf16, f16};
use num_complex::Complex;

/// What `row_sums`, `smallest` and `largest` can take: any [`Number`](crate::Number), or a complex float. Sealed.
#[diagnostic::on_unimplemented(
    message = "rows of `{Self}` cannot be summed or ranked",
    note = "have the epilogue or `.map(..)` return a number"
)]
#[allow(private_bounds, reason = "it seals the trait")]
pub trait Reducible: Value + Copy + Send + Sync + 'static {}

impl<T: Value + Copy + Send + Sync + 'static> Reducible for T {}

pub(super) trait Value: Copy {
    /// What a sum of them is kept in.
    type Total: Copy + Default + Send;

    /// Values that nothing is above, and that nothing is below. `None` if the type has no order.
    const LIMITS: Option<[Self; 2]>;

    fn widened(self) -> Self::Total;
    fn plus(total: Self::Total, term: Self::Total) -> Self::Total;
    fn from_total(total: Self::Total) -> Self;

    /// False if either is NaN.
    fn is_above(self, other: Self) -> bool;

    /// An integer in the same order, unless it is NaN.
    fn rank(self) -> Option<u64>;
}

macro_rules! integers {
    ($($ty:ty)*) => {$(
        impl Value for $ty {
            type Total = Self;
            const LIMITS: Option<[Self; 2]> = Some([Self::MAX, Self::MIN]);

            #[inline] fn widened(self) -> Self { self }
            #[inline] fn plus(total: Self, term: Self) -> Self { total.wrapping_add(term) }
            #[inline] fn from_total(total: Self) -> Self { total }
            #[inline] fn is_above(self, other: Self) -> bool { self > other }
            #[inline] fn rank(self) -> Option<u64> { Some(self.abs_diff(Self::MIN).into()) }
        }
    )*};
}

integers!(i8 u8 i16 u16 i32 u32 i64 u64);

macro_rules! floats {
    ($($ty:ty: $from_total:expr),*) => {$(
        impl Value for $ty {
            type Total = f64;
            const LIMITS: Option<[Self; 2]> = Some([Self::INFINITY, Self::NEG_INFINITY]);

            #[inline] fn widened(self) -> f64 { self.into() }
            #[inline] fn plus(total: f64, term: f64) -> f64 { total + term }
            #[inline] fn from_total(total: f64) -> Self { ($from_total as fn(f64) -> Self)(total) }
            #[inline] fn is_above(self, other: Self) -> bool { self > other }
            #[inline] fn rank(self) -> Option<u64> { float_rank(self.into()) }
        }
    )*};
}

// `half` rounds an `f64` differently from one CPU to the next, but not an `f32`.
floats!(f64: |total| total, f32: |total| total as f32, f16: |total| f16::from_f32(total as f32), bf16: |total| bf16::from_f32(total as f32));

#[inline]
fn float_rank(value: f64) -> Option<u64> {
    // Adding zero makes -0 into 0. Flipping a negative number's bits reverses their order.
    let bits = (value + 0.0).to_bits();
    let flipped = (bits.cast_signed() >> 63).cast_unsigned() | 1 << 63;
    (!value.is_nan()).then_some(bits ^ flipped)
}

impl<T: Value<Total = f64>> Value for Complex<T> {
    type Total = Complex<f64>;
    const LIMITS: Option<[Self; 2]> = None;

    fn widened(self) -> Complex<f64> {
        Complex::new(self.re.widened(), self.im.widened())
    }

    fn plus(total: Complex<f64>, term: Complex<f64>) -> Complex<f64> {
        total + term
    }

    fn from_total(total: Complex<f64>) -> Self {
        Complex::new(T::from_total(total.re), T::from_total(total.im))
    }

    fn is_above(self, _: Self) -> bool {
        false
    }

    fn rank(self) -> Option<u64> {
        None
    }
}
