//! A block of the product, and how a kernel covers one that is in cache.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use super::shallow;
use crate::gemm::pack::Words;
use crate::gemm::plan::SumBlocks;
use crate::gemm::table::kernel::{Kernel, Parameters, Routine, Scaling, TileArgs, Tiles, call};
use crate::grid::{Grid, chunks};
use crate::pool::PAGE;
use crate::tuning::small::{
    COLLIDING_LINES, DOWN_TILES, FEWEST_LINES, FINISHED_BYTES, IN_PLACE_BYTES, SHALLOW_WORDS,
};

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
    /// The CPU can run the kernel, and the operands and grids are valid over the size. If there are `blocks`, the
    /// kernel scales and there is no `from`.
    #[inline(always)]
    pub unsafe fn run_in_cache(&self, kernel: &Kernel) {
        let [m, n, k] = self.size;
        debug_assert!(
            k == 0
                || (self.v.panels.is_none_or(|it| m <= it.0)
                    && self.s.panels.is_none_or(|it| n <= it.0))
        );
        let mut args = self.args();
        // SAFETY: the arguments are those of the whole block, which the tiles stay within.
        unsafe {
            if shallow::run_short(kernel, &mut args, m, self.blocks) {
                return;
            }
            if m > kernel.tallest() || self.blocks.is_some() {
                return run_in_bands(kernel, &mut args, m, self.blocks);
            }
            let tiles;
            (tiles, args.tail) = tiles_of_height(kernel, m);
            match n <= tiles.widest {
                true => call(tiles.routine, &mut args),
                false => run_across(kernel, tiles, &mut args, None),
            }
        }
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
    // SAFETY: the arguments are unchanged.
    if unsafe { shallow::run_tall(kernel, args, m, blocks) } {
        return;
    }
    let TileArgs { v, s, from, to, columns: n, k, .. } = *args;
    let (word_bytes, acc_bytes) = (kernel.vector.word_bytes, kernel.acc_bytes);
    // A deep band stays in L1 while all of `S` passes. Otherwise it is C that should stay there.
    let is_deep = k > SHALLOW_WORDS && n > kernel.nr;
    let chunk = match m * n * acc_bytes {
        bytes if bytes <= 2 * FINISHED_BYTES || is_deep || m <= kernel.tallest() => n,
        _ => (FINISHED_BYTES / (m * acc_bytes)).max(FEWEST_LINES).next_multiple_of(4 * kernel.nr),
    };
    let (tallest, mut row, mut column) = (kernel.band_height(n), 0, 0);
    while column < n {
        let (rows, bands) = next_bands(kernel, m - row, tallest);
        let tiles;
        (tiles, args.tail) = tiles_of_height(kernel, rows);
        let at = |stride: isize| column as isize * stride + (row * acc_bytes) as isize;
        args.v = v.wrapping_add(row * word_bytes);
        args.s = s.wrapping_offset(column as isize * args.s_stride);
        args.to = to.wrapping_offset(at(args.to_stride));
        args.from = if from.is_null() { from } else { from.wrapping_offset(at(args.from_stride)) };
        args.columns = chunk.min(n - column);
        let is_tall = bands >= DOWN_TILES && (!is_deep || m * k * word_bytes <= IN_PLACE_BYTES);
        // SAFETY: these bands and columns lie within the block.
        unsafe {
            if is_tall || n <= tiles.widest {
                run_down(kernel, tiles, args, [rows, bands], blocks);
                row += bands * rows;
            } else {
                run_across(kernel, tiles, args, blocks);
                row += rows;
            }
        }
        if row == m {
            (row, column) = (0, column + chunk);
        }
    }
}

/// Whether the tiles only write C, so that they may overlap.
#[inline(always)]
pub(super) fn only_writes(args: &TileArgs, blocks: Option<&SumBlocks>) -> bool {
    args.from.is_null() && args.scaling == 0 && blocks.is_none()
}

/// Covers the columns of one band, with runs of tiles that go across it.
///
/// # Safety
///
/// As for [`call_tiles`], with `args` those of the band as if it were one tile, which has the height of `tiles`.
#[inline(never)]
unsafe fn run_across(
    kernel: &Kernel,
    Tiles { routine, widest }: Tiles,
    args: &mut TileArgs,
    blocks: Option<&SumBlocks>,
) {
    let (widest, mut origin) = (widest_for(kernel, widest, args.s_stride), Origin::of(args));
    while origin.columns > 0 {
        let (width, mut tiles) = next_run(origin.columns, widest);
        let mut step = width;
        // Computing a column twice takes less time than another call.
        if 2 * width == origin.columns + 1 && width > 1 && only_writes(args, blocks) {
            (tiles, step) = (2, width - 1);
        }
        let step = step as isize;
        (args.v_next, args.s_next) = (0, step * args.s_stride);
        (args.from_next, args.to_next) = (step * args.from_stride, step * args.to_stride);
        (args.columns, args.tiles) = (width, tiles);
        // SAFETY: the tiles lie within the band, and are no wider than the routine serves.
        unsafe { call_tiles(kernel, routine, args, blocks) };
        origin.skip(width * tiles, args);
    }
}

/// Covers the columns of some bands of so many rows, with runs of tiles that go down them.
///
/// # Safety
///
/// As for [`run_across`], on each band.
#[inline(always)]
unsafe fn run_down(
    kernel: &Kernel,
    Tiles { routine, widest }: Tiles,
    args: &mut TileArgs,
    [rows, bands]: [usize; 2],
    blocks: Option<&SumBlocks>,
) {
    let (widest, mut origin) = (widest_for(kernel, widest, args.s_stride), Origin::of(args));
    (args.v_next, args.s_next) = ((rows * kernel.vector.word_bytes) as isize, 0);
    args.to_next = (rows * kernel.acc_bytes) as isize;
    args.from_next = if args.from.is_null() { 0 } else { args.to_next };
    while origin.columns > 0 {
        let width = next_run(origin.columns, widest).0;
        (args.columns, args.tiles) = (width, bands);
        // SAFETY: the tiles lie within the bands, and are no wider than the routine serves.
        unsafe { call_tiles(kernel, routine, args, blocks) };
        origin.skip(width, args);
    }
}

/// Where the columns that are left of a band start, and their number. A routine may change its own copy.
struct Origin {
    v: *const u8,
    s: *const u8,
    from: *const u8,
    to: *mut u8,
    columns: usize,
}

impl Origin {
    #[inline(always)]
    fn of(&TileArgs { v, s, from, to, columns, .. }: &TileArgs) -> Self {
        Self { v, s, from, to, columns }
    }

    /// Moves on, and points `args` at any columns that are left.
    #[inline(always)]
    fn skip(&mut self, columns: usize, args: &mut TileArgs) {
        self.columns = self.columns.saturating_sub(columns);
        if self.columns > 0 {
            self.s = self.s.wrapping_offset(columns as isize * args.s_stride);
            self.from = self.from.wrapping_offset(columns as isize * args.from_stride);
            self.to = self.to.wrapping_offset(columns as isize * args.to_stride);
            (args.v, args.s, args.from, args.to) = (self.v, self.s, self.from, self.to);
        }
    }
}

/// The height and the number of the next bands, with `left` rows to go. `tallest` is the [`Kernel::band_height`].
#[inline]
fn next_bands(kernel: &Kernel, left: usize, tallest: usize) -> (usize, usize) {
    let lanes = kernel.lanes;
    // The last whole band is left for later if it might be evened out with what follows.
    let run = |rows: usize| {
        let (bands, rest) = if left < 2 * rows { (1, 0) } else { (left / rows, left % rows) };
        (
            rows,
            bands - usize::from(rest > 0 && (rest + 2 * lanes <= rows || rows > kernel.tallest())),
        )
    };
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
