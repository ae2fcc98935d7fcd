//! Conversions for a user's constant, whose type a macro cannot see.

use std::mem::transmute_copy;

use half::{bf16, f16};

pub enum Encoding {
    Castable,
    F16,
    Bf16,
}

#[diagnostic::on_unimplemented(
    message = "a kernel can convert only numbers and `bool`, and not `{Self}`",
    label = "make this a constant of a number type"
)]
pub trait Primitive: Copy {
    type Castable;
    const ENCODING: Encoding;
}

macro_rules! primitives {
    ($($($ty:ty),* => $castable:ty, $encoding:ident;)*) => {$($(
        #[diagnostic::do_not_recommend]
        impl Primitive for $ty {
            type Castable = $castable;
            const ENCODING: Encoding = Encoding::$encoding;
        }
    )*)*};
}

primitives! {
    i8, u8, i16, u16, i32, u32, i64, u64, f32, f64 => Self, Castable;
    bool => u8, Castable;
    f16 => f32, F16;
    bf16 => f32, Bf16;
}

/// `value` in a type on which `as` does the work of `from`, which no constant can call.
pub const fn castable<T: Primitive>(value: T) -> T::Castable {
    // SAFETY: the list above gives each encoding these types, and a `bool` is a valid `u8`.
    unsafe {
        match T::ENCODING {
            Encoding::Castable => transmute_copy(&value),
            Encoding::F16 => transmute_copy(&transmute_copy::<T, f16>(&value).to_f32_const()),
            Encoding::Bf16 => transmute_copy(&transmute_copy::<T, bf16>(&value).to_f32_const()),
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "the type of this constant is not evident, and was taken for `{T}`",
    label = "write `as {Self}` after it"
)]
pub trait Guessed<T>: Copy {}

impl<T: Copy> Guessed<T> for T {}

/// `value`, or a compile error that says what to do if it is not a `T`.
pub const fn guessed<T>(value: impl Guessed<T>) -> T {
    // SAFETY: the one implementation of the trait makes the two types the same.
    unsafe { transmute_copy(&value) }
}

/// An entry of an array that a kernel indexes by a value. Past the end, it is the last.
pub const fn entry<T: Copy>(array: &[T], at: usize, most: usize) -> T {
    // Checked for one entry only, so that rustc reports it once.
    assert!(
        at > 0 || array.len() <= most,
        "an array that is indexed by a value has at most 16 entries"
    );
    array[if at < array.len() { at } else { array.len() - 1 }]
}

#[test]
#[should_panic = "at most 16 entries"]
fn a_long_array_cannot_be_indexed_by_a_value() {
    entry(&[0u8; 17], 0, 16);
}
