//! Covers a block that is not in L1, telling the kernel what to prefetch as it goes.

use std::ops::Range;

use super::tiles::{Block, call_tiles, each_block, next_run, tiles_of_height, widest_for};
use crate::gemm::pack::Words;
use crate::gemm::table::kernel::{Hint, Kernel, Routine, Streaming, TileArgs, call};
use crate::grid::Grid;

/// What carries over from one strip of a block of `V` to the next.
pub struct Stream {
    /// How far past what it reads of `V` a strided routine prefetches.
    pub ahead: isize,
    /// Where `V` is to be packed from by its first tiles, except for its last partial panel.
    pub unpacked: Option<Words>,
    pub next_v: Option<NextBlock>,
    /// Whether `S` is not yet in L2.
    pub fetches_s: bool,
}

/// The block of `V` that comes next, to be fetched a few words of k with each tile of `S`.
pub struct NextBlock {
    pub source: Words,
    pub words: Range<usize>,
    pub words_per_tile: usize,
}

/// The tiles of one call: down `V` if it has several, and otherwise across `S`.
#[derive(Clone, Copy)]
struct Run {
    column: usize,
    width: usize,
    down: usize,
    across: usize,
}

impl Stream {
    /// `c` is where the sums will be loaded or stored, if it is worth fetching.
    ///
    /// # Safety
    ///
    /// As for [`Block::run_in_cache`]. If `V` is to be packed, the kernel can copy and n is at
    /// least `nr`.
    pub unsafe fn run(&mut self, kernel: &Kernel, block: &Block, c: Option<Grid>) {
        let ([m, n, k], mr, nr) = (block.size, kernel.mr, kernel.nr);
        let blocks = block.blocks;
        let (down, rounds) = (m / mr, k / kernel.unroll);
        let is_lines =
            block.s.panels.is_none() && block.s.grid.is_contiguous(1, kernel.scalar.word_bytes);
        let is_panel =
            block.v.grid.strides[1] == (kernel.padded_mr * kernel.vector.word_bytes) as isize;
        let mut args = TileArgs { tail: tiles_of_height(kernel, mr).1, ..block.args() };
        let (mut column, mut s) = (0, block.s.grid.first);

        while column < n && down > 0 {
            let unpacked = self.unpacked.take().zip(kernel.copied);
            let (width, across) =
                if unpacked.is_some() { (nr, 1) } else { next_columns(block, n - column, nr) };
            let run = Run { column, width, down, across: if down > 1 { 1 } else { across } };
            let v = unpacked.map_or(block.v, |(v, _)| v);
            run.aim(kernel, block, (v, 0), s, &mut args);
            s = s.wrapping_offset(run.across as isize * block.s.next(width));
            column += run.across * width;

            args.ahead = self.ahead;
            let hinted = match unpacked {
                Some((_, copied)) => {
                    // Twice as far, since these may come from beyond L2.
                    args.ahead = 2 * kernel.prefetch as isize * args.v_step;
                    Some(copied)
                }
                None if width == nr && is_panel && is_lines => Some(kernel.panel),
                None if width == nr && is_panel && block.s.panels.is_some() => Some(kernel.packed),
                None => kernel.lines.filter(|_| is_lines && width > nr / 2),
            };
            // SAFETY: the tiles lie within the block.
            unsafe {
                match hinted {
                    Some(routine) => {
                        self.call_hinted(kernel, (block, c), (run, rounds), routine, &mut args)
                    }
                    None => call_tiles(kernel, kernel.streamed[width - 1], &mut args, blocks),
                }
            }
        }

        let row = down * mr;
        if row < m {
            let tiles;
            (tiles, args.tail) = tiles_of_height(kernel, m - row);
            let v = block.v.grid.first.wrapping_offset(down as isize * block.v.next(mr));
            let v = Words { grid: Grid { first: v, ..block.v.grid }, ..block.v };
            let (mut column, mut s) = (0, block.s.grid.first);
            let widest = widest_for(kernel, tiles.widest, args.s_stride);
            while column < n {
                let (width, across) = next_columns(block, n - column, widest);
                Run { column, width, down: 1, across }.aim(kernel, block, (v, row), s, &mut args);
                s = s.wrapping_offset(across as isize * block.s.next(width));
                column += across * width;
                // SAFETY: the tiles lie within the block.
                unsafe { call_tiles(kernel, tiles.routine, &mut args, blocks) };
            }
        }
    }

    /// Shares the `rounds` of each tile among what is worth fetching, the most urgent first.
    ///
    /// # Safety
    ///
    /// As for [`call`], with a routine that takes hints, and `args` aimed at `run` of the block.
    unsafe fn call_hinted(
        &mut self,
        kernel: &Kernel,
        (block, c): (&Block, Option<Grid>),
        (run, rounds): (Run, usize),
        routine: Routine,
        args: &mut TileArgs,
    ) {
        let idle = Hint { at: std::ptr::from_ref(kernel).cast(), step: 0, next: 0, rounds };
        let (mut hints, mut count, mut left) = ([idle; 4], 0, rounds);
        let mut grant = |hint: Hint| {
            let rounds = hint.rounds.min(left);
            if rounds > 0 {
                hints[count] = Hint { rounds, ..hint };
                (count, left) = (count + 1, left - rounds);
            }
            rounds
        };
        let pick = |down: isize, across: isize| if run.down > 1 { down } else { across };

        if let Some(c) = c {
            let next = pick(kernel.mr as isize * c.strides[0], run.width as isize * c.strides[1]);
            grant(Hint {
                at: c.at(0, run.column + run.width),
                step: c.strides[1],
                next,
                rounds: run.width,
            });
        }
        if let Some(NextBlock { source, words, words_per_tile }) = &mut self.next_v {
            let (at, step) = (source.grid.at(0, words.start), source.grid.strides[1]);
            let rounds = words
                .len()
                .min(*words_per_tile)
                .min(rounds.saturating_sub(c.map_or(0, |_| run.width)));
            let next = pick(source.next(kernel.mr), rounds as isize * step);
            words.start += run.across * grant(Hint { at, step, next, rounds });
        }
        if self.fetches_s {
            let (apart, piece) = (block.s.next(run.width), kernel.padded_mr * kernel.acc_bytes);
            let (step, rounds, down) = match block.s.panels {
                Some(_) => {
                    let rounds =
                        (args.k * kernel.nr * kernel.scalar.word_bytes).div_ceil(run.down * piece);
                    (piece as isize, rounds, rounds * piece)
                }
                // The start of each line. The hardware follows on from there.
                None => (args.s_stride, run.width, piece),
            };
            grant(Hint {
                at: args.s.wrapping_offset(apart),
                step,
                next: pick(down as isize, apart),
                rounds,
            });
        }
        grant(idle);

        let (hints, copy) = (&mut hints[..count], block.v.grid.first);
        let Some(blocks) = block.blocks else {
            // SAFETY: the hints' rounds are those of k, and the tiles lie within the block.
            return unsafe { call_with_hints(kernel, routine, args, hints, copy) };
        };
        let (panel, step) = (block.v.next(kernel.mr), block.v.grid.strides[1]);
        each_block(kernel, args, blocks, |args, tile, words| {
            let first = words.start / kernel.unroll;
            let (mut own, rounds) = ([idle; 4], first..first + words.len() / kernel.unroll);
            let own = hints_within(hints, tile, rounds, &mut own);
            let copy = copy.wrapping_offset(tile as isize * panel + words.start as isize * step);
            // SAFETY: the rounds are those of these words, which lie within the block.
            unsafe { call_with_hints(kernel, routine, args, own, copy) };
        });
    }
}

/// The part of a run's hints that falls in these rounds of this tile.
fn hints_within<'h>(
    hints: &[Hint],
    tile: usize,
    rounds: Range<usize>,
    room: &'h mut [Hint],
) -> &'h mut [Hint] {
    let (mut first, mut count) = (0, 0);
    for hint in hints {
        let shared = first.max(rounds.start)..rounds.end.min(first + hint.rounds);
        if !shared.is_empty() {
            let offset = tile as isize * hint.next + (shared.start - first) as isize * hint.step;
            room[count] =
                Hint { at: hint.at.wrapping_offset(offset), rounds: shared.len(), ..*hint };
            count += 1;
        }
        first += hint.rounds;
    }
    &mut room[..count]
}

/// # Safety
///
/// As for [`call`]. The hints have all the whole rounds of k, and if the routine packs `V`, then
/// `copy` has room for it.
unsafe fn call_with_hints(
    kernel: &Kernel,
    routine: Routine,
    args: &mut TileArgs,
    hints: &mut [Hint],
    copy: *mut u8,
) {
    let leftover = args.k - kernel.unroll * hints.iter().map(|hint| hint.rounds).sum::<usize>();
    let Range { start: hints, end } = hints.as_mut_ptr_range();
    let mut streaming = Streaming { copy, leftover, hints, end };
    args.streaming = &raw mut streaming;
    // SAFETY: the rounds and the leftover add up to k, and `streaming` outlives the call.
    unsafe { call(routine, args) };
}

impl Run {
    /// Points `args` at this run, which starts at `v`, at `row` of the block, and at `s`.
    #[inline]
    fn aim(
        self,
        kernel: &Kernel,
        block: &Block,
        (v, row): (Words, usize),
        s: *const u8,
        args: &mut TileArgs,
    ) {
        (args.v, args.v_step, args.s) = (v.grid.first, v.grid.strides[1], s);
        args.to = block.to.at(row, self.column);
        args.from = block.from.map_or(std::ptr::null(), |from| from.at(row, self.column));
        (args.tiles, args.columns) = (self.down * self.across, self.width);
        let next = |grid: Grid| match self.down {
            1 => self.width as isize * grid.strides[1],
            _ => (kernel.mr * kernel.acc_bytes) as isize,
        };
        (args.to_next, args.from_next) = (next(block.to), block.from.map_or(0, next));
        (args.v_next, args.s_next) =
            if self.down > 1 { (v.next(kernel.mr), 0) } else { (0, block.s.next(self.width)) };
    }
}

/// The width and the number of the next tiles, with `left` columns to go.
#[inline]
fn next_columns(block: &Block, left: usize, widest: usize) -> (usize, usize) {
    match block.s.panels {
        Some((panel, _)) if left >= panel => (panel, left / panel),
        Some(_) => (left, 1),
        None => next_run(left, widest),
    }
}
