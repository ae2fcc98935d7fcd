//! The types that `#[stored(..)]` can keep an `f32` in.

use half::{bf16, f16};

use crate::Error;
use crate::pool::room_for;

#[doc(hidden)]
pub trait Stored: Copy {
    fn widen(self) -> f32;

    /// Rounds ties to even. An integer saturates, and takes NaN as zero.
    fn narrow(value: f32) -> Self;
}

macro_rules! stored {
    ($($ty:ty: $narrow:expr;)*) => {$(
        impl Stored for $ty {
            #[inline]
            fn widen(self) -> f32 {
                self.into()
            }

            #[inline]
            fn narrow(value: f32) -> Self {
                let narrow: fn(f32) -> Self = $narrow;
                narrow(value)
            }
        }
    )*};
}

stored! {
    f32: |value| value;
    f16: f16::from_f32;
    bf16: bf16::from_f32;
    i8: |value| value.round_ties_even() as i8;
    u8: |value| value.round_ties_even() as u8;
}

#[doc(hidden)]
pub fn widened<T: Stored>(list: &[T]) -> Result<Vec<f32>, Error> {
    let mut wide = room_for(list.len())?;
    wide.extend(list.iter().map(|element| element.widen()));
    Ok(wide)
}
