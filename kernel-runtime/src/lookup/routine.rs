//! The contract of a lookup's routines, and the loop of those that are written in Rust.

use std::mem;

use crate::cpu::{self, CACHE_LINE};

/// The lanes of a vector, the vectors, and the functions without weights and with them. Each takes a pointer to
/// [`LookupArgs`]. A group has as many columns as its vectors, or if it is the only one and they are several, up to
/// a vector fewer.
///
/// In place of its vectors, one routine may have [`WHOLE_ROW`].
pub type Routine = (usize, usize, [unsafe fn(*mut ()); 2]);

/// Marks a routine that takes only bags of one index, and one group of any width from a vector up.
pub const WHOLE_ROW: usize = 0;

/// Some bags, and one or more groups of columns. The routine writes those columns of a row of sums for each bag.
#[repr(C)]
#[doc(hidden)]
pub struct LookupArgs {
    /// The index and the weight at position 0. An index is a `u32` or a `u64`, as `step` says. Assembly reads only
    /// its low half, which must be below 2³¹.
    pub indices: *const u8,
    pub step: usize,
    pub weights: *const f32,
    /// The position at which each bag starts, and at last where the last ends. They are of the indices' type. There
    /// is at least one bag.
    pub offsets: *const u8,
    pub last_offset: *const u8,
    /// The bytes from each row to the next.
    pub pitch: usize,
    /// The first column in row 0, and that of the last group if there are several. Otherwise it is null.
    pub elements: *const u8,
    pub last_group: *const u8,
    /// The bytes from the first column to the last vector of its group, and to the fields.
    pub to_last: usize,
    pub to_fields: usize,
    /// The first column of the first bag's sums, and the bytes from each bag's to the next.
    pub sums: *mut f32,
    pub stride: usize,
    /// Not zero if the first bag starts from its sums. There is then one group.
    pub resumes: usize,
    /// The bytes from an index to the one whose row is prefetched, which must exist. At zero, none is.
    pub ahead: usize,
    /// Not zero if a group may reach a cache line that neither its own length nor the fields would fetch.
    pub straddles: usize,
    /// Not zero if the routine may sum two bags at a time. There is then one group.
    pub pairs: usize,
}

/// Takes an accumulator, the first column and the fields of a row, a column after that one, and a weight.
pub type Step = unsafe fn(f32, [*const u8; 2], usize, f32) -> f32;

/// A routine of one vector of `COLUMNS` lanes, for elements of so many `BITS`.
///
/// # Safety
///
/// `args` points to [`LookupArgs`] that are valid for such a routine, and for rows that `step` can read.
#[inline(always)]
pub unsafe fn each_bag<const COLUMNS: usize, const BITS: usize, const IS_WEIGHTED: bool>(
    args: *mut (),
    step: Step,
) {
    // SAFETY: the lists have the positions that the offsets give, and each row has the columns.
    unsafe {
        let args = args.cast::<LookupArgs>().read();
        let LookupArgs { indices, elements, mut offsets, sums: mut row_of_sums, .. } = args;
        let last_group = args.last_group.addr().saturating_sub(elements.addr()) * 8 / BITS;
        let mut resumes = args.resumes != 0;
        while offsets != args.last_offset {
            let first = integer(offsets, args.step);
            offsets = offsets.add(args.step);
            let (positions, mut column) = (first..integer(offsets, args.step), 0);
            loop {
                let (to, bytes) =
                    (row_of_sums.add(column).cast::<[f32; COLUMNS]>(), column * BITS / 8);
                let mut sums = if mem::take(&mut resumes) { to.read() } else { [0.0; COLUMNS] };
                let row_at = |index| elements.wrapping_add(integer(index, args.step) * args.pitch);
                for position in positions.clone() {
                    let index = indices.add(position * args.step);
                    if args.ahead != 0 {
                        prefetch(
                            row_at(index.add(args.ahead)).wrapping_add(bytes),
                            (COLUMNS * BITS).div_ceil(8),
                        );
                    }
                    let weight = if IS_WEIGHTED { *args.weights.add(position) } else { 1.0 };
                    let row =
                        [bytes, args.to_fields].map(|bytes| row_at(index).wrapping_add(bytes));
                    for (column, sum) in sums.iter_mut().enumerate() {
                        *sum = step(*sum, row, column, weight);
                    }
                }
                to.write(sums);
                if column == last_group {
                    break;
                }
                column = last_group.min(column + COLUMNS);
            }
            row_of_sums = row_of_sums.wrapping_byte_add(args.stride);
        }
    }
}

/// # Safety
///
/// It points to an integer of so many bytes, which is not negative.
#[inline(always)]
pub unsafe fn integer(at: *const u8, bytes: usize) -> usize {
    // SAFETY: it is of one of these two sizes.
    unsafe { if bytes == 4 { *at.cast::<u32>() as usize } else { *at.cast::<u64>() as usize } }
}

#[inline(always)]
fn prefetch(start: *const u8, bytes: usize) {
    for line in 0..=bytes.div_ceil(CACHE_LINE) {
        cpu::prefetch(start.wrapping_add((line * CACHE_LINE).min(bytes - 1)));
    }
}
