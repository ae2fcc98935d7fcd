//! The element types that kernels compute on.

use std::fmt::Debug;
use std::ops::{Add, Mul, Sub};

use half::{bf16, f16};

/// An integer of up to 64 bits, `f16`, `bf16`, `f32` or `f64`. Sealed.
#[allow(private_bounds, reason = "so that its items cannot clash with others in generic code")]
pub trait Number: Arithmetic + Copy + Debug + Default + PartialEq + Send + Sync + 'static {}

/// What the drivers need of a number. Integers wrap, and floats round once.
pub(crate) trait Arithmetic: Copy {
    const TYPE: ElementType;
    const ZERO: Self;
    const ONE: Self;
    const IS_FLOAT: bool;
    /// The distance from one to the next float, and zero for an integer.
    const EPSILON: f64;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn as_f64(self) -> f64;
    fn of_f64(value: f64) -> Self;
    fn as_i64(self) -> i64;
    fn of_i64(value: i64) -> Self;
}

macro_rules! numbers {
    ($($ty:ty = $name:ident),*: $is_float:literal, $one:expr, $epsilon:expr, [$plus:ident, $minus:ident, $times:ident],
     $as_f64:expr, $of_f64:expr, $as_i64:expr, $of_i64:expr) => {$(
        impl Number for $ty {}

        #[allow(clippy::redundant_closure_call, clippy::unnecessary_cast)]
        impl Arithmetic for $ty {
            const TYPE: ElementType = ElementType::$name;
            // SAFETY: every number is zero when its bits are.
            const ZERO: Self = unsafe { std::mem::zeroed() };
            const ONE: Self = $one;
            const IS_FLOAT: bool = $is_float;
            const EPSILON: f64 = $epsilon;

            #[inline] fn plus(self, other: Self) -> Self { self.$plus(other) }
            #[inline] fn minus(self, other: Self) -> Self { self.$minus(other) }
            #[inline] fn times(self, other: Self) -> Self { self.$times(other) }
            #[inline] fn as_f64(self) -> f64 { $as_f64(self) }
            #[inline] fn of_f64(value: f64) -> Self { $of_f64(value) }
            #[inline] fn as_i64(self) -> i64 { $as_i64(self) }
            #[inline] fn of_i64(value: i64) -> Self { $of_i64(value) }
        }
    )*};
}

numbers!(i8 = I8, u8 = U8, i16 = I16, u16 = U16, i32 = I32, u32 = U32, i64 = I64, u64 = U64:
    false, 1, 0.0, [wrapping_add, wrapping_sub, wrapping_mul],
    |x| x as f64, |x| x as Self, |x| x as i64, |x| x as Self);
numbers!(f32 = F32, f64 = F64: true, 1.0, Self::EPSILON as f64, [add, sub, mul],
    |x| x as f64, |x| x as Self, |x| x as i64, |x| x as Self);
numbers!(f16 = F16, bf16 = Bf16: true, Self::ONE, Self::EPSILON.to_f64_const(), [add, sub, mul],
    |x: Self| f64::from(x.to_f32()), Self::from_f64, |x: Self| x.to_f32() as i64, |x| Self::from_f64(x as f64));

/// The type of a number, as data. The compiler has an enum of the same names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum ElementType {
    I8,
    U8,
    I16,
    U16,
    F16,
    Bf16,
    I32,
    U32,
    F32,
    I64,
    U64,
    F64,
}

impl ElementType {
    #[inline(always)]
    pub(crate) const fn bytes(self) -> usize {
        use ElementType::*;
        match self {
            I8 | U8 => 1,
            I16 | U16 | F16 | Bf16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }
}

/// `value` in a type that can hold it, or an integer's low bits.
#[inline(always)]
pub fn convert<From: Number, To: Number>(value: From) -> To {
    if let Some(&same) = (&value as &dyn std::any::Any).downcast_ref() {
        same
    } else if From::IS_FLOAT {
        To::of_f64(value.as_f64())
    } else {
        To::of_i64(value.as_i64())
    }
}

/// Eight bytes filled with copies of `value`.
#[inline]
pub const fn repeated<T: Number>(value: T) -> u64 {
    // SAFETY: a number has no padding and at least one byte, so the array starts with eight.
    unsafe { std::mem::transmute_copy(&[value; 8]) }
}

/// The number whose bits are the low ones of `bits`.
#[inline]
pub fn from_bits<T: Number>(bits: u64) -> T {
    let bytes = bits.to_ne_bytes();
    let low = if cfg!(target_endian = "big") { 8 - size_of::<T>() } else { 0 };
    // SAFETY: any bits are a number, and its bytes lie within the eight.
    unsafe { bytes.as_ptr().add(low).cast::<T>().read_unaligned() }
}
