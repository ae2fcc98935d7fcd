//! Activations that are rounded to 8 bits, a segment at a time.

use std::array;
use std::mem::offset_of;

use super::form::SEGMENT;
use super::routine::SUMS_STRIDE;

/// A segment of smaller numbers is given this range, so that its scale has a finite reciprocal.
const LEAST_RANGE: f32 = 256.0 * f32::MIN_POSITIVE;
/// Adding this leaves the nearest integer in the low bits of a float.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

/// 32 activations of one row, each of which is `scale` times its code. If the scale is NaN, the rest may be
/// anything.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RoundedSegment {
    /// Never -128.
    pub codes: [i8; SEGMENT],
    pub scale: f32,
    /// Of all the codes, and of each half.
    pub sums: [f32; 3],
    /// For each half, -32 times the sum of the first two codes in each four, and of the last two.
    centring: [[i16; 2]; 2],
    negated_sums: [i32; 3],
}

/// Whole segments of one row, and where their rounded forms go.
#[repr(C)]
#[doc(hidden)]
pub struct RoundArgs {
    pub from: *const [f32; SEGMENT],
    /// At least one.
    pub segments: usize,
    pub to: *mut RoundedSegment,
    /// In bytes.
    pub stride: usize,
}

impl RoundedSegment {
    /// The greatest magnitude becomes 127. A NaN or an infinity makes the scale NaN.
    #[inline]
    pub fn new(x: &[f32; SEGMENT]) -> Self {
        // Magnitudes are in the order of their bits, with NaNs last.
        let magnitudes = x.iter().map(|value| value.abs().to_bits());
        let range = f32::from_bits(magnitudes.fold(LEAST_RANGE.to_bits(), u32::max));
        let steps = 127.0 / range;
        let codes = x.map(|value| {
            let nearest = (value * steps + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits());
            nearest.cast_signed().clamp(-127, 127) as i8
        });
        let pairs: [[i16; 2]; 2] = array::from_fn(|half| {
            let words = &codes.as_chunks::<4>().0[4 * half..][..4];
            [0, 2].map(|at| {
                words.iter().map(|word| i16::from(word[at]) + i16::from(word[at + 1])).sum()
            })
        });
        let [low, high] = pairs.map(|[first, last]| first + last);
        let sums = [low + high, low, high];
        Self {
            codes,
            scale: if range.is_finite() { range / 127.0 } else { f32::NAN },
            sums: sums.map(f32::from),
            negated_sums: sums.map(|sum| -i32::from(sum)),
            centring: pairs.map(|half| half.map(|sum| -32 * sum)),
        }
    }
}

/// Has rustc confirm what the compiler assumed: the stride of the sums, and then the offsets after a rounded
/// segment's codes and its size.
#[doc(hidden)]
#[inline]
pub const fn assert_block_layout(
    sums_stride: usize,
    [scale, sums, centring, negated_sums, bytes]: [usize; 5],
) {
    assert!(sums_stride == SUMS_STRIDE && bytes == size_of::<RoundedSegment>());
    assert!(scale == offset_of!(RoundedSegment, scale) && sums == offset_of!(RoundedSegment, sums));
    assert!(
        negated_sums == offset_of!(RoundedSegment, negated_sums)
            && centring == offset_of!(RoundedSegment, centring)
    );
}

impl RoundArgs {
    /// # Safety
    ///
    /// The CPU can run the routine, which is a variant's `round`. Both runs have so many segments.
    #[inline]
    pub(crate) unsafe fn call(mut self, routine: unsafe fn(*mut ())) {
        // SAFETY: that routine takes a pointer to these arguments.
        unsafe { routine(std::ptr::from_mut(&mut self).cast()) }
    }
}
