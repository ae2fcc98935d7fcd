//! The contract of a lookup's routines, and the loop of those that are written in Rust.

use crate::cpu::CACHE_LINE;

/// The lanes of a vector, the vectors, and the functions without weights and with them. Each takes a pointer to
/// [`LookupArgs`]. It sums as many columns as its vectors have, or if there are several, up to a vector fewer.
pub type Routine = (usize, usize, [unsafe fn(*mut ()); 2]);

/// Some bags, and some columns of their rows. The routine writes those columns of a row of sums for each bag.
#[repr(C)]
#[doc(hidden)]
pub struct LookupArgs {
    /// For each term: the offset of its row in bytes, and its weight.
    pub offsets: *const usize,
    pub weights: *const f32,
    /// For each bag, of which there is at least one: where its terms end among the offsets.
    pub ends: *const *const usize,
    pub ends_end: *const *const usize,
    /// The bytes from an offset to the one whose row is prefetched, which must exist. At zero, none is.
    pub ahead: usize,
    /// The first column in the row at offset 0, and the bytes from there to the last vector and to the fields.
    pub elements: *const u8,
    pub to_last: usize,
    pub to_fields: usize,
    /// The same for the first bag's sums, and the bytes from each bag's to the next.
    pub sums: *mut f32,
    pub to_last_sums: usize,
    pub stride: usize,
    /// Not zero if the first bag starts from its sums.
    pub resumes: usize,
    /// The bytes from the first column to the last byte that is to be prefetched, or zero if the columns' own
    /// lines will do.
    pub to_last_fetched: usize,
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
    // SAFETY: every list has the bags or the terms that the ends describe, and each row has the columns.
    unsafe {
        let args = args.cast::<LookupArgs>().read();
        let LookupArgs { mut offsets, mut weights, mut ends, ahead, elements, .. } = args;
        let mut to = args.sums.cast::<[f32; COLUMNS]>();
        let mut sums = if args.resumes != 0 { to.read() } else { [0.0; COLUMNS] };
        while ends != args.ends_end {
            let end = *ends;
            while offsets != end {
                if ahead != 0 {
                    prefetch(
                        elements.wrapping_add(*offsets.byte_add(ahead)),
                        (COLUMNS * BITS).div_ceil(8),
                    );
                }
                let (row, weight) =
                    (elements.add(*offsets), if IS_WEIGHTED { *weights } else { 1.0 });
                for (column, sum) in sums.iter_mut().enumerate() {
                    *sum = step(*sum, [row, row.wrapping_add(args.to_fields)], column, weight);
                }
                (offsets, weights) = (offsets.add(1), weights.wrapping_add(1));
            }
            to.write(std::mem::replace(&mut sums, [0.0; COLUMNS]));
            (to, ends) = (to.wrapping_byte_add(args.stride), ends.add(1));
        }
    }
}

#[inline(always)]
fn prefetch(start: *const u8, bytes: usize) {
    for line in 0..=bytes.div_ceil(CACHE_LINE) {
        let _address = start.wrapping_add((line * CACHE_LINE).min(bytes - 1));
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch never faults.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T1>(_address.cast());
        }
    }
}
