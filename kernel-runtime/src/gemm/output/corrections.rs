//! What zero points take from finished sums, so that the kernel's own loop never sees them:
//!
//! `Σ (a − p)(b − q) = Σ ab − q (Σ a − k p) − p Σ b`

use crate::pool::Buffer;
use crate::{Error, Number};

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
