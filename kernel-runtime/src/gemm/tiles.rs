//! Covers a block of the product with calls to a kernel's routines.

use std::ops::Range;
use std::ptr;

use super::grid::Grid;
use super::kernel::{Kernel, Routine, TileArgs, call};
use super::operand::Feed;

/// What a kernel does to a fold before it stores it, as in [`TileArgs`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Scaling {
    pub kind: usize,
    pub alpha: u64,
    pub beta: u64,
}

/// Part of a product, with its operands where the kernel reads them.
#[derive(Clone, Copy)]
pub struct Block {
    pub v: Feed,
    pub s: Feed,
    /// m and n, which are not zero, and k in words.
    pub size: [usize; 3],
    /// The accumulators to resume from. Contiguous along m, as is `to`.
    pub from: Option<Grid>,
    pub to: Grid,
    pub scaling: Scaling,
}

/// Tiles of one width, side by side.
struct Columns {
    first: usize,
    width: usize,
    tiles: usize,
}

impl Block {
    /// Runs each tile of `V` along all of `S`, with no prefetch: for operands that are in cache,
    /// and not in panels.
    ///
    /// # Safety
    ///
    /// The CPU can run the kernel, and the feeds and grids are valid over the size.
    #[inline]
    pub unsafe fn run_in_cache(&self, kernel: &Kernel) {
        let [m, n, _] = self.size;
        let (lanes, tallest) = (kernel.lanes, kernel.padded_mr());
        let mut row = 0;
        while row < m {
            let rows = match m - row {
                left if left <= tallest => left,
                // One vector alone would wait on its own results.
                left if left <= tallest + lanes && tallest > 2 * lanes => tallest - lanes,
                _ => tallest,
            };
            let (routines, tail) = edge_routines(kernel, rows);
            for Columns { first, width, tiles } in even_columns(n, routines.len()) {
                let mut args = self.args((row, first), width, tail);
                (args.tiles, args.s_next) = (tiles, self.s.next(width));
                args.to_next = width as isize * args.to_stride;
                args.from_next = width as isize * args.from_stride;
                // SAFETY: the tiles lie within the size.
                unsafe { call(routines[width - 1], &mut args) };
            }
            row += rows;
        }
    }

    /// Runs each tile of `S` down all of `V`, prefetching `ahead` bytes past what it reads of `V`.
    /// If `unpacked` is given, `V` is packed from there on the way, except for its last partial panel.
    ///
    /// # Safety
    ///
    /// As for [`Self::run_in_cache`]. With `unpacked`, the kernel can copy and n is at least `nr`.
    pub unsafe fn run_streaming(&self, kernel: &Kernel, ahead: isize, unpacked: Option<Feed>) {
        let ([m, n, _], mr, nr) = (self.size, kernel.mr, kernel.nr);
        let (tiles, last_rows) = (m / mr, m % mr);
        let run = |block: &Block, routine: Routine, (row, first), width, tiles, tail, ahead| {
            let mut args = block.args((row, first), width, tail);
            (args.tiles, args.v_next, args.ahead) = (tiles, block.v.next(mr), ahead);
            args.to_next = mr as isize * self.to.strides[0];
            args.from_next = self.from.map_or(0, |_| args.to_next);
            args.copy = self.v.words.first;
            // SAFETY: the tiles lie within the size.
            unsafe { call(routine, &mut args) };
        };

        if tiles > 0 {
            let (tail, mut done) = (edge_routines(kernel, mr).1, 0);
            if let Some((v, copied)) = unpacked.zip(kernel.copied) {
                let ahead = kernel.prefetch as isize * v.words.strides[1];
                run(&Block { v, ..*self }, copied, (0, 0), nr, tiles, tail, ahead);
                done = nr;
            }
            let is_packed = self.v.panels.is_some() && self.s.panels.is_some();
            for (first, width) in self.each_tile(done..n, nr) {
                let routine = if is_packed && width == nr {
                    kernel.packed
                } else {
                    kernel.streamed[width - 1]
                };
                run(self, routine, (0, first), width, tiles, tail, ahead);
            }
        }
        if last_rows > 0 {
            let (routines, tail) = edge_routines(kernel, last_rows);
            for (first, width) in self.each_tile(0..n, routines.len()) {
                run(self, routines[width - 1], (m - last_rows, first), width, 1, tail, 0);
            }
        }
    }

    /// The first column and the width of each tile.
    fn each_tile(
        &self,
        columns: Range<usize>,
        widest: usize,
    ) -> impl Iterator<Item = (usize, usize)> {
        let (mut first, panel) = (columns.start, self.s.panels.map(|(width, _)| width));
        std::iter::from_fn(move || {
            let width = match (columns.end - first, panel) {
                (0, _) => return None,
                (left, Some(panel)) => left.min(panel),
                (left, None) if left > widest && left < 2 * widest => left.div_ceil(2),
                (left, None) => left.min(widest),
            };
            first += width;
            Some((first - width, width))
        })
    }

    /// The arguments of one tile.
    #[inline]
    fn args(&self, (row, column): (usize, usize), columns: usize, tail: usize) -> TileArgs {
        let (v, s) = (self.v.from(row, 0).words, self.s.from(column, 0).words);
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
            tail,
            from: self.from.map_or(ptr::null(), |from| from.at(row, column)),
            from_stride: self.from.map_or(0, |from| from.strides[1]),
            from_next: 0,
            to: self.to.at(row, column),
            to_stride: self.to.strides[1],
            to_next: 0,
            scaling: self.scaling.kind,
            alpha: self.scaling.alpha,
            beta: self.scaling.beta,
            ahead: 0,
            copy: ptr::null_mut(),
            columns,
        }
    }
}

/// The routines for a tile of `rows`, by columns, and the rows in its last vector.
#[inline]
fn edge_routines(kernel: &Kernel, rows: usize) -> (&'static [Routine], usize) {
    // Counting beats dividing, for so few vectors.
    let (mut vectors, mut tail) = (0, rows);
    while tail > kernel.lanes {
        (vectors, tail) = (vectors + 1, tail - kernel.lanes);
    }
    (kernel.strided[vectors][usize::from(tail < kernel.lanes)], tail)
}

/// The fewest tiles that cover `n` columns, differing in width by at most one.
#[inline]
fn even_columns(n: usize, widest: usize) -> impl Iterator<Item = Columns> {
    let (tiles, width, wider) = if n <= widest {
        (1, n, 0)
    } else if n <= 2 * widest {
        (2, n / 2, n % 2)
    } else {
        let tiles = n.div_ceil(widest);
        (tiles, n / tiles, n % tiles)
    };
    [
        Columns { first: 0, width: width + 1, tiles: wider },
        Columns { first: wider * (width + 1), width, tiles: tiles - wider },
    ]
    .into_iter()
    .filter(|columns| columns.tiles > 0)
}
