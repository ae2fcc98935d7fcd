//! The contract between the driver and the routines of a block kernel.

use super::form::{Panel, SEGMENT};
use crate::tuning::tuning;

/// The widest panel of any variant. Each variant's width divides it.
pub const MOST_COLUMNS: usize = 32;
/// Room for a segment of such a panel, with a byte for each nibble.
pub const STAGING_BYTES: usize = 2 * SEGMENT * MOST_COLUMNS;
/// The columns of a row of sums, which a driver finishes together.
pub const SUMS_COLUMNS: usize = 128;
/// An odd number of cache lines, so that the rows do not collide in L1. The compiler has the same number.
pub const SUMS_STRIDE: usize = SUMS_COLUMNS * size_of::<f32>() + 64;

type Routine = unsafe fn(*mut ());

/// Each but the last takes [`BlockArgs`], and touches every column of the panel.
#[derive(Clone, Copy)]
pub struct Routines {
    /// Joins each group to the sum of each row. `x` has a `RoundedSegment` for every row in turn, and
    /// then those of the next segment.
    pub rows: Routine,
    /// The same, for exactly so many rows, and for each of the `panels`.
    pub one_row: Routine,
    pub two_rows: Routine,
    /// Adds to one row of sums the product of the `f32`s at `x` with the decoded weights.
    pub f32_row: Routine,
    /// Writes the decoded weights to `sums`, a row for each step.
    pub decode: Routine,
    /// Takes `RoundArgs`. It is the same for every kernel.
    pub round: Routine,
}

/// Some segments of one panel, and what to do with them.
#[repr(C)]
#[derive(Clone, Copy)]
#[doc(hidden)]
pub struct BlockArgs {
    /// The first segment, and how many there are: at least one.
    pub segment: *const u8,
    pub segments: usize,
    /// The fields of its block, and the segments from it to that block's end.
    pub block: *const u8,
    pub left_in_block: usize,
    pub block_segments: usize,
    pub x: *const u8,
    /// At least one.
    pub rows: usize,
    /// Its rows are [`SUMS_STRIDE`] bytes apart, but for `decode` they are `decoded_stride`.
    pub sums: *mut f32,
    pub decoded_stride: isize,
    /// [`STAGING_BYTES`] for the routine `rows` to use as it likes.
    pub staging: *mut u8,
    /// How many bytes past each segment to prefetch.
    pub ahead: usize,
    /// The panels to take by turns, which is one unless the routine is for one row or two, and the bytes from each
    /// to the next. Each has its rows of sums after those of the last.
    pub panels: usize,
    pub panel_stride: usize,
    /// Only the portable routines read this.
    pub panel: Panel,
}

impl BlockArgs {
    /// For the panel at `start`, with nothing yet to multiply it by.
    #[inline]
    pub(crate) fn new(
        panel: Panel,
        start: *const u8,
        first_segment: usize,
        segments: usize,
    ) -> Self {
        let [block, segment] =
            panel.offsets(first_segment).map(|offset| start.wrapping_add(offset));
        Self {
            segment,
            segments,
            block,
            left_in_block: panel.block_segments - first_segment % panel.block_segments,
            block_segments: panel.block_segments,
            x: std::ptr::null(),
            rows: 1,
            sums: std::ptr::null_mut(),
            decoded_stride: 0,
            staging: std::ptr::null_mut(),
            ahead: tuning().quantized.prefetched_bytes[1],
            panels: 1,
            panel_stride: 0,
            panel,
        }
    }

    /// # Safety
    ///
    /// The CPU can run the routine, and the arguments meet its contract.
    #[inline]
    pub(crate) unsafe fn call(mut self, routine: Routine) {
        // SAFETY: every routine of a block kernel takes a pointer to these arguments.
        unsafe { routine(std::ptr::from_mut(&mut self).cast()) }
    }
}
