//! A block of the product, and how a kernel covers one that is in cache.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use crate::gemm::pack::Words;
use crate::gemm::plan::SumBlocks;
use crate::gemm::table::kernel::{Kernel, Parameters, Routine, Scaling, TileArgs, Tiles, call};
use crate::grid::{Grid, chunks};
use crate::pool::PAGE;
use crate::tuning::small::{
    COLLIDING_LINES, DOWN_TILES, FEWEST_LINES, FEWEST_SHALLOW_VECTORS, FINISHED_BYTES,
    IN_PLACE_BYTES, SHALLOW_WORDS,
};

/// The most that [`Kernel::shallow`] takes.
pub const SHALLOWEST_STEPS: usize = 4;

/// Part of a product, with its operands where the kernel reads them.
#[derive(Clone, Copy)]
pub struct Block<'b> {
    pub parameters: &'b Parameters,
    pub v: Words,
    pub s: Words,
    /// m and n, which are not zero, and k in words.
    pub size: [usize; 3],
    /// The accumulators to resume from. Contiguous along m, as is `to`.
    pub from: Option<Grid>,
    pub to: Grid,
    pub scaling: Scaling,
    /// Given if k spans several blocks of a sum, each of which starts from zero. The first is stored
    /// at `to` or added there, as `scaling` says, and each later one is added.
    pub blocks: Option<&'b SumBlocks>,
}

impl Block<'_> {
    /// Runs the tiles with no prefetch: for operands that are in cache, and not in panels.
    ///
    /// # Safety
    ///
    /// The CPU can run the kernel, and the operands and grids are valid over the size.
    #[inline(always)]
    pub unsafe fn run_in_cache(&self, kernel: &Kernel) {
        let [m, n, _] = self.size;
        let mut args = self.args();
        if m <= kernel.tallest() && self.blocks.is_none() {
            let (routine, widest);
            (Tiles { routine, widest }, args.tail) = tiles_of_height(kernel, m);
            if n <= widest {
                // SAFETY: the tile is the block.
                return unsafe { call(routine, &mut args) };
            }
        }
        // SAFETY: the arguments are those of the whole block, which the bands stay within.
        unsafe { run_in_bands(kernel, &mut args, m, self.blocks) }
    }

    /// The arguments that would take the block as one tile, but for its tail.
    #[inline(always)]
    pub(super) fn args(&self) -> TileArgs {
        let (v, s) = (self.v.grid, self.s.grid);
        TileArgs {
            v: v.first,
            v_step: v.strides[1],
            v_next: 0,
            s: s.first,
            s_step: s.strides[1],
            s_stride: s.strides[0],
            s_next: 0,
            k: self.size[2],
            tiles: 1,
            tail: 0,
            from: self.from.map_or(ptr::null(), |from| from.first),
            from_stride: self.from.map_or(0, |from| from.strides[1]),
            from_next: 0,
            to: self.to.first,
            to_stride: self.to.strides[1],
            to_next: 0,
            scaling: self.scaling.kind,
            alpha: self.scaling.alpha,
            beta: self.scaling.beta,
            ahead: 0,
            parameters: self.parameters,
            streaming: ptr::null_mut(),
            hint: MaybeUninit::uninit(),
            hint_step: MaybeUninit::uninit(),
            tile: MaybeUninit::uninit(),
            columns: self.size[1],
        }
    }
}

/// Covers the `m` rows and all the columns of `args` with bands of tiles. Each call takes as long a run as
/// it can, and C is written in few passes.
///
/// # Safety
///
/// As for [`Block::run_in_cache`], with `args` those of the whole block.
unsafe fn run_in_bands(kernel: &Kernel, args: &mut TileArgs, m: usize, blocks: Option<&SumBlocks>) {
    let TileArgs { v, s, from, to, columns: n, k, .. } = *args;
    let (word_bytes, acc_bytes) = (kernel.vector.word_bytes as isize, kernel.acc_bytes as isize);
    let is_plain = from.is_null() && args.scaling == 0 && blocks.is_none();
    let is_shallow =
        (1..=SHALLOWEST_STEPS).contains(&k) && n > 1 && m >= FEWEST_SHALLOW_VECTORS * kernel.lanes;
    if let Some(routine) = kernel.shallow.filter(|_| is_plain && is_shallow) {
        // Each pair of columns rereads these rows of `V`, from L1.
        let most = FINISHED_BYTES / (SHALLOWEST_STEPS * kernel.acc_bytes) * (SHALLOWEST_STEPS / k);
        let mut row = 0;
        while row < m {
            args.tail = if m - row < 2 * most { m - row } else { most };
            (args.v, args.to) =
                (v.wrapping_add(row * kernel.acc_bytes), to.wrapping_add(row * kernel.acc_bytes));
            // SAFETY: these rows lie within the block, and are at least two vectors.
            unsafe { call(routine, args) };
            row += args.tail;
        }
        return;
    }
    // A deep band stays in L1 while all of `S` passes. Otherwise it is C that should stay there.
    let is_deep = k > SHALLOW_WORDS && n > kernel.nr;
    let chunk = match m * n * kernel.acc_bytes {
        bytes if bytes <= 2 * FINISHED_BYTES || is_deep || m <= kernel.tallest() => n,
        _ => (FINISHED_BYTES / (m * kernel.acc_bytes))
            .max(FEWEST_LINES)
            .next_multiple_of(4 * kernel.nr),
    };
    for columns in chunks(&(0..n), chunk) {
        let mut row = 0;
        while row < m {
            let (rows, bands) = next_bands(kernel, m - row, n);
            let (routine, widest);
            (Tiles { routine, widest }, args.tail) = tiles_of_height(kernel, rows);
            let widest = widest_for(kernel, widest, args.s_stride);
            let is_tall = bands >= DOWN_TILES
                && (!is_deep || m * k * kernel.vector.word_bytes <= IN_PLACE_BYTES);
            let (down, mut column) =
                (if is_tall || n <= widest { bands } else { 1 }, columns.start);
            while column < columns.end {
                let (width, across) = next_run(columns.end - column, widest);
                let across = if down > 1 { 1 } else { across };
                // An address at the first tile, and the way from each tile to the next.
                let aim = |[of_row, of_column]: [isize; 2]| {
                    let next =
                        if down > 1 { rows as isize * of_row } else { width as isize * of_column };
                    (row as isize * of_row + column as isize * of_column, next)
                };
                let strides = [[word_bytes, 0], [0, args.s_stride], [acc_bytes, args.to_stride]];
                let [(at_v, v_next), (at_s, s_next), (at_to, to_next)] = strides.map(aim);
                (args.v, args.v_next) = (v.wrapping_offset(at_v), v_next);
                (args.s, args.s_next) = (s.wrapping_offset(at_s), s_next);
                (args.to, args.to_next) = (to.wrapping_offset(at_to), to_next);
                if !from.is_null() {
                    let (at, next) = aim([acc_bytes, args.from_stride]);
                    (args.from, args.from_next) = (from.wrapping_offset(at), next);
                }
                (args.columns, args.tiles) = (width, down * across);
                // SAFETY: the tiles lie within the block, and are no wider than the routine serves.
                unsafe { call_tiles(kernel, routine, args, blocks) };
                column += width * across;
            }
            row += down * rows;
        }
    }
}

/// The height and the number of the next bands of so many columns, with `left` rows to go.
#[inline]
fn next_bands(kernel: &Kernel, left: usize, columns: usize) -> (usize, usize) {
    let (lanes, tallest) = (kernel.lanes, kernel.band_height(columns));
    let run = |rows: usize| (rows, if left < 3 * rows { 1 } else { left / rows - 1 });
    if left <= tallest {
        (left, 1)
    } else if tallest > kernel.tallest() {
        // Slim tiles have an even number of vectors if they can, which is more often whole cache lines.
        let even = tallest - tallest % (2 * lanes);
        if left < 2 * even { (left.div_ceil(2).next_multiple_of(2 * lanes), 1) } else { run(even) }
    } else if left + 2 * lanes <= 2 * tallest && tallest > 2 * lanes {
        // A last tile of less than a vector would wait on its own results, and need a mask.
        (tallest - lanes, 1)
    } else {
        run(tallest)
    }
}

/// Runs the tiles of `args` with a routine that takes no hints.
///
/// # Safety
///
/// As for [`call`]. If there are blocks, the kernel scales.
#[inline(always)]
pub(super) unsafe fn call_tiles(
    kernel: &Kernel,
    routine: Routine,
    args: &mut TileArgs,
    blocks: Option<&SumBlocks>,
) {
    // SAFETY: each call gets the tiles and steps that the arguments are valid for, or some of them.
    unsafe {
        match blocks {
            Some(blocks) => each_block(kernel, args, blocks, |args, _, _| call(routine, args)),
            None => call(routine, args),
        }
    }
}

/// Visits each block of each tile of a run, with arguments for it alone, its tile's number and its
/// words. A tile takes all its blocks before the next, so memory is read as if there were none.
/// Only what a routine may change is left changed.
pub(super) fn each_block(
    kernel: &Kernel,
    args: &mut TileArgs,
    blocks: &SumBlocks,
    mut visit: impl FnMut(&mut TileArgs, usize, Range<usize>),
) {
    let TileArgs { mut v, mut s, mut to, k, tiles, scaling, .. } = *args;
    (args.alpha, args.beta) = (blocks.adding.alpha, blocks.adding.beta);
    let words = kernel.vector.words(blocks.steps);
    for tile in 0..tiles {
        for words in chunks(&(0..k), words) {
            args.v = v.wrapping_offset(words.start as isize * args.v_step);
            args.s = s.wrapping_offset(words.start as isize * args.s_step);
            args.scaling = if words.start == 0 { scaling } else { blocks.adding.kind };
            (args.to, args.k, args.tiles) = (to, words.len(), 1);
            visit(args, tile, words);
        }
        (v, s) = (v.wrapping_offset(args.v_next), s.wrapping_offset(args.s_next));
        to = to.wrapping_offset(args.to_next);
    }
    (args.k, args.scaling) = (k, scaling);
}

/// A short tile may be wide, but not with more lines of `S` than L1 can keep at this stride.
#[inline]
pub(super) fn widest_for(kernel: &Kernel, widest: usize, s_stride: isize) -> usize {
    let collides = s_stride.unsigned_abs().is_multiple_of(PAGE);
    if collides { widest.min(COLLIDING_LINES.max(kernel.nr)) } else { widest }
}

/// The width and the number of the next tiles, with `left` columns to go. The last two are evened
/// out, since a narrow one would wait on its own results.
#[inline]
pub(super) fn next_run(left: usize, widest: usize) -> (usize, usize) {
    match left {
        _ if left <= widest => (left, 1),
        _ if left <= 2 * widest => (left.div_ceil(2), 2 - left % 2),
        _ if left.is_multiple_of(widest) => (widest, left / widest),
        _ => (widest, left / widest - 1),
    }
}

/// The routine for tiles of `rows`, and the rows in their last vector.
#[inline(always)]
pub(super) fn tiles_of_height(kernel: &Kernel, rows: usize) -> (Tiles, usize) {
    if let Some(&(_, tiles)) = kernel.fixed_height.iter().find(|&&(exact, _)| exact == rows) {
        return (tiles, rows);
    }
    // Counting beats dividing, for so few vectors.
    let mut tail = rows;
    for routines in kernel.strided {
        if tail <= kernel.lanes {
            return (routines[usize::from(tail < kernel.lanes)], tail);
        }
        tail -= kernel.lanes;
    }
    for &tiles in kernel.slim {
        if tail <= kernel.lanes {
            return (tiles, tail);
        }
        tail -= kernel.lanes;
    }
    unreachable!("no tile is taller than the kernel's")
}
