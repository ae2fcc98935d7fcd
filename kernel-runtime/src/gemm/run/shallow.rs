//! Runs a block of only a few steps by the routines that are unrolled for its depth.

use super::tiles::only_writes;
use crate::gemm::plan::SumBlocks;
use crate::gemm::table::kernel::{Kernel, Routine, Shallow, TileArgs, call};
use crate::tuning::small::{FEWEST_SHALLOW_VECTORS, FEWEST_SUMS, FINISHED_BYTES};
use crate::tuning::tuning;

/// How far ahead C is prefetched: the most columns that a routine takes at once.
const COLUMNS_AHEAD: isize = 4;

#[inline(always)]
fn routines<'k>(
    kernel: &'k Kernel,
    args: &TileArgs,
    blocks: Option<&SumBlocks>,
) -> Option<&'k Shallow> {
    kernel
        .shallow
        .as_ref()
        .filter(|it| (1..=it.deepest).contains(&args.k) && only_writes(args, blocks))
}

/// Runs the block if it is shallow and has at most a vector of rows.
///
/// # Safety
///
/// The CPU can run the kernel, and `args` are those of a whole valid block of `m` rows.
#[inline(always)]
pub unsafe fn run_short(
    kernel: &Kernel,
    args: &mut TileArgs,
    m: usize,
    blocks: Option<&SumBlocks>,
) -> bool {
    if m <= kernel.lanes
        && let Some(Shallow { short, .. }) = routines(kernel, args, blocks)
        && let Some(&(rows, routine)) = short.iter().find(|it| m <= it.0)
        // One tile that needs no mask is as quick.
        && (m < rows || args.columns > FEWEST_SUMS)
    {
        args.tail = m;
        // SAFETY: the routine takes so many rows and steps.
        unsafe { call(routine, args) };
        return true;
    }
    false
}

/// Runs the block if it is shallow and has many rows.
///
/// # Safety
///
/// As for [`run_short`].
#[inline(always)]
pub unsafe fn run_tall(
    kernel: &Kernel,
    args: &mut TileArgs,
    m: usize,
    blocks: Option<&SumBlocks>,
) -> bool {
    let routines =
        routines(kernel, args, blocks).filter(|_| m >= FEWEST_SHALLOW_VECTORS * kernel.lanes);
    // SAFETY: the routine takes so many rows and steps.
    routines.inspect(|it| unsafe { each_part(it.tall, args, m, kernel.acc_bytes) }).is_some()
}

/// # Safety
///
/// The routine is a [`Shallow::tall`], and `args` are those of a block of `m` rows that it takes.
#[inline(never)]
unsafe fn each_part(routine: Routine, args: &mut TileArgs, m: usize, bytes: usize) {
    let TileArgs { v, to, to_stride, k, columns, .. } = *args;
    let c_bytes = m * columns * bytes;
    if c_bytes > FINISHED_BYTES && c_bytes > tuning().blocks.prefetched_c_bytes {
        args.ahead = to_stride.wrapping_mul(COLUMNS_AHEAD);
    }
    // Each few columns reread these rows of `V`, from L1.
    let (most, mut row) = (FINISHED_BYTES >> (k * bytes).next_power_of_two().ilog2(), 0);
    while row < m {
        args.tail = if m - row < 2 * most { m - row } else { most };
        (args.v, args.to) = (v.wrapping_add(row * bytes), to.wrapping_add(row * bytes));
        // SAFETY: these rows lie within the block, and are at least two vectors.
        unsafe { call(routine, args) };
        row += args.tail;
    }
}
