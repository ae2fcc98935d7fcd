//! Zero points, applied to finished sums so that the kernel's own loop never sees them:
//!
//! `Σ (a − p)(b − q) = Σ ab − q (Σ a − k p) − p Σ b`

use crate::Error;
use crate::number::{Number, convert};
use crate::pool::Buffer;

/// What is subtracted from each element of an operand: one value, or a slice with one for each
/// row of A or column of B.
#[derive(Clone, Copy, Debug)]
pub struct ZeroPoint<'a, T>(Values<'a, T>);

#[derive(Clone, Copy, Debug)]
enum Values<'a, T> {
    One(T),
    Each(&'a [T]),
}

impl<T: Number> From<T> for ZeroPoint<'_, T> {
    fn from(value: T) -> Self {
        Self(Values::One(value))
    }
}

impl<'a, T> From<&'a [T]> for ZeroPoint<'a, T> {
    fn from(values: &'a [T]) -> Self {
        Self(Values::Each(values))
    }
}

impl<'a, T, const N: usize> From<&'a [T; N]> for ZeroPoint<'a, T> {
    fn from(values: &'a [T; N]) -> Self {
        Self(Values::Each(values))
    }
}

impl<'a, T> From<&'a Vec<T>> for ZeroPoint<'a, T> {
    fn from(values: &'a Vec<T>) -> Self {
        Self(Values::Each(values))
    }
}

impl<T: Number> ZeroPoint<'_, T> {
    pub(super) fn check(&self, what: &'static str, expected: usize) -> Result<(), Error> {
        match self.0 {
            Values::Each(values) if values.len() != expected => {
                Err(Error::Length { what, found: values.len(), expected })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_zero(&self) -> bool {
        match self.0 {
            Values::One(value) => value == T::ZERO,
            Values::Each(values) => values.iter().all(|&value| value == T::ZERO),
        }
    }

    pub(super) fn get<Acc: Number>(&self, line: usize) -> Acc {
        convert(match self.0 {
            Values::One(value) => value,
            Values::Each(values) => values[line],
        })
    }
}

/// For each row and each column of C, a zero point and a sum, as accumulators.
pub struct Corrections {
    buffer: Buffer,
    shape: [usize; 2],
}

impl Corrections {
    /// All zero. Every later call must have this `Acc`.
    pub fn new<Acc: Number>(shape: [usize; 2]) -> Result<Self, Error> {
        let bytes = shape[0].saturating_add(shape[1]).saturating_mul(2 * size_of::<Acc>());
        let buffer = Buffer::take(bytes)?;
        // SAFETY: the buffer has this many bytes.
        unsafe { buffer.as_ptr().write_bytes(0, bytes) };
        Ok(Self { buffer, shape })
    }

    fn lines<Acc>(&self, axis: usize) -> *mut [Acc] {
        let first = self.buffer.as_ptr().cast::<Acc>().wrapping_add(2 * axis * self.shape[0]);
        std::ptr::slice_from_raw_parts_mut(first, 2 * self.shape[axis])
    }

    /// The zero points and the sums along an axis.
    ///
    /// # Safety
    ///
    /// `Acc` is as in `new`.
    pub unsafe fn along<Acc: Number>(&mut self, axis: usize) -> (&mut [Acc], &mut [Acc]) {
        // SAFETY: `new` initialised them.
        unsafe { &mut *self.lines(axis) }.split_at_mut(self.shape[axis])
    }

    /// Corrects sums that run along `axis` from `first`, at `line` of the other axis.
    ///
    /// # Safety
    ///
    /// `Acc` is as in `new`.
    pub unsafe fn apply<Acc: Number>(
        &self,
        sums: &mut [Acc],
        axis: usize,
        line: usize,
        first: usize,
    ) {
        // SAFETY: `new` initialised them.
        let [along, across] = [axis, 1 - axis]
            .map(|axis| unsafe { &*self.lines::<Acc>(axis) }.split_at(self.shape[axis]));
        let (point, total) = (across.0[line], across.1[line]);
        for ((sum, &own_point), &own_total) in
            sums.iter_mut().zip(&along.0[first..]).zip(&along.1[first..])
        {
            *sum = sum.minus(point.times(own_total)).minus(own_point.times(total));
        }
    }
}
