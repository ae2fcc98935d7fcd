//! Sums of `f32` rows in plain Rust, for the runtime itself, which has no compiler to call.

use super::routine::{Routine, each_bag};
use super::table::{AnyTable, RowForm};
use crate::dispatch::vectorized;

/// # Safety
///
/// The row has the column.
#[inline(always)]
unsafe fn step(acc: f32, [row, _]: [*const u8; 2], column: usize, weight: f32) -> f32 {
    // SAFETY: the column lies in a slice of `f32`.
    acc + weight * unsafe { row.cast::<f32>().add(column).read() }
}

/// # Safety
///
/// As for [`each_bag`].
unsafe fn sum<const COLUMNS: usize, const IS_WEIGHTED: bool>(args: *mut ()) {
    // SAFETY: the arguments are unchanged, and the rows are of `f32`.
    vectorized(
        #[inline(always)]
        || unsafe { each_bag::<COLUMNS, 32, IS_WEIGHTED>(args, step) },
    );
}

const fn routine<const COLUMNS: usize>() -> Routine {
    (COLUMNS, 1, [sum::<COLUMNS, false>, sum::<COLUMNS, true>])
}

#[inline]
pub fn plain_f32(table: &[f32]) -> AnyTable<'_> {
    const ROUTINES: &[Routine] = &[
        routine::<1>(),
        routine::<4>(),
        routine::<8>(),
        routine::<16>(),
        routine::<32>(),
        routine::<64>(),
    ];
    const FORM: RowForm =
        RowForm { element_bits: 32, fields: &[], as_written: step, zero_sign_is_free: false };
    AnyTable::new(table, &FORM, [&[], ROUTINES])
}
