//! The loops of a product with quantised weights.
//!
//! ```text
//! for a strip of rows           rounded here, and then stays in L2
//!   for some columns            their sums are finished together
//!     for each panel            one call of a routine
//!       for each segment        unpacked once, into registers
//!         for each row
//! ```
//!
//! One row or two cut the columns into a few *streams*, and each call takes a panel of every stream.
//!
//! A sum is taken by one routine from start to end, so nothing about threads or strips can change it.

use std::ops::Range;

use super::activations::{FloatRows, RoundedRows, strip_rows};
use super::weights::BlockMatrix;
use crate::Error;
use crate::blocks::{
    BlockArgs, MOST_COLUMNS, RoundedSegment, SEGMENT, STAGING_BYTES, SUMS_COLUMNS, SUMS_STRIDE,
};
use crate::gemm::output::{Finish, Output};
use crate::gemm::parallel::{ThreadScratch, Threading, even_parts};
use crate::gemm::reduce::{Blocks, Order};
use crate::grid::{Grid, chunks, share};
use crate::scratch::{Scratch, total_bytes};
use crate::tuning::tuning;

/// The left operand, and how it is to be multiplied.
#[derive(Clone, Copy)]
pub enum Activations<'a> {
    /// As they are, a row at a time.
    Floats(FloatRows),
    ToRound(FloatRows),
    Rounded(&'a RoundedRows),
}

pub struct Product<'a> {
    x: Activations<'a>,
    weights: &'a BlockMatrix,
    /// The rows in all, and in a strip.
    m: usize,
    strip_rows: usize,
    streams: usize,
    /// Of the activations, the sums and the routines' staging.
    regions: [usize; 3],
}

impl Blocks for Product<'_> {
    fn shape(&self) -> [usize; 2] {
        [self.strip_rows, tuning().quantized.task_columns.next_multiple_of(MOST_COLUMNS)]
    }

    fn useful_threads(&self) -> usize {
        let ((k, n), limits) = (self.weights.shape, &tuning().quantized);
        let passes = match self.x {
            Activations::Floats(_) => self.m * limits.decoding_rows,
            _ => self.m + self.m.div_ceil(self.strip_rows),
        };
        passes.saturating_mul(n).saturating_mul(k) / limits.thread_steps
    }

    fn scratch_bytes(&self) -> usize {
        total_bytes(self.regions)
    }

    unsafe fn run(&self, block: [Range<usize>; 2], finish: &dyn Finish, scratch: Scratch) {
        // SAFETY: a block is one strip, and starts at a panel.
        unsafe { self.run_block(block, (finish, false), scratch) }
    }
}

impl<'a> Product<'a> {
    /// # Safety
    ///
    /// `x` is borrowed and has `m` rows of the weights' k, and the weights have no padding. Whatever
    /// finishes the product takes sums of `f32`.
    pub unsafe fn new((x, m): (Activations<'a>, usize), weights: &'a BlockMatrix) -> Self {
        let (strip_rows, segment_bytes) = match x {
            Activations::Floats(_) => (m, size_of::<[f32; SEGMENT]>()),
            Activations::ToRound(_) => {
                (strip_rows(m, weights.shape.0), size_of::<RoundedSegment>())
            }
            Activations::Rounded(rounded) => (rounded.strip_rows, 0),
        };
        let waits_on_memory = m <= 2 && !matches!(x, Activations::Floats(_));
        let streams = if waits_on_memory { tuning().quantized.streams } else { 1 };
        let regions = [
            strip_rows * weights.segments * segment_bytes,
            streams * strip_rows * SUMS_STRIDE,
            STAGING_BYTES,
        ];
        Self { x, weights, m, strip_rows, streams, regions }
    }

    /// With several streams, a block's columns are not finished in their own order.
    pub fn for_reduction(self, order: Order) -> Self {
        Self { streams: if order == Order::Any { self.streams } else { 1 }, ..self }
    }

    /// # Safety
    ///
    /// The output is m×n and not empty, and nothing else is using it.
    pub unsafe fn run(&self, output: Output, threading: Threading) -> Result<(), Error> {
        let (n, strips) = (self.weights.shape.1, self.m.div_ceil(self.strip_rows));
        let (threads, parts) = self.sharing(strips, threading);
        ThreadScratch::take(threads, self.scratch_bytes())?.each(
            strips * parts,
            &|task, scratch| {
                let rows = task / parts * self.strip_rows
                    ..self.m.min((task / parts + 1) * self.strip_rows);
                let wanted = output.wanted(1, (&(0..n), MOST_COLUMNS), &rows);
                let columns = share(&wanted, MOST_COLUMNS, (task % parts, parts));
                if !columns.is_empty() {
                    // SAFETY: each task has a block of the output that is apart from the others', and its own scratch.
                    unsafe {
                        self.run_block([rows, columns], (output.finish, output.resumes), scratch)
                    };
                }
            },
        );
        Ok(())
    }

    /// How many threads to use, and the parts into which they cut each strip's columns.
    fn sharing(&self, strips: usize, threading: Threading) -> (usize, usize) {
        let (n, tuning) = (self.weights.shape.1, tuning());
        let panels = n.div_ceil(MOST_COLUMNS);
        let threads = threading.count(self.useful_threads(), strips * panels);
        if threads == 1 {
            return (1, 1);
        }
        // Each task rounds its strip anew, so there are few, unless each is still wide.
        let most_tasks = threads * tuning.threads.tasks_per_thread;
        let fewest = (n / tuning.quantized.task_columns).clamp(1, most_tasks.div_ceil(strips));
        (threads, even_parts(strips, fewest..panels, threads))
    }

    /// With `resumes`, each sum starts from C.
    ///
    /// # Safety
    ///
    /// The rows are one strip, and the columns start at a panel. This block of the output and the scratch
    /// are the caller's alone.
    unsafe fn run_block(
        &self,
        [rows, columns]: [Range<usize>; 2],
        (finish, resumes): (&dyn Finish, bool),
        scratch: Scratch,
    ) {
        let ([x_room, sums, staging], streams) = (scratch.regions(self.regions), self.streams);
        // SAFETY: the rows lie in the activations, and their room is this task's.
        let x = unsafe { self.activations(&rows, x_room) };
        let first = sums.start(streams * rows.len() * SUMS_STRIDE);
        let sums = Grid { first, strides: [SUMS_STRIDE as isize, size_of::<f32>() as isize] };
        let width = self.weights.panel.columns;
        // Several streams have as many whole panels each, and what they leave is one more.
        let apart = if streams > 1 { columns.len() / (streams * width) * width } else { 0 };
        let (shared, rest) =
            (columns.start..columns.start + apart, columns.start + streams * apart..columns.end);
        for (columns, streams) in [(shared, streams), (rest, 1)] {
            for columns in chunks(&columns, SUMS_COLUMNS).filter(|columns| !columns.is_empty()) {
                let shape = [rows.len(), columns.len()];
                let blocks = (0..streams).map(|at| {
                    ([rows.start, columns.start + at * apart], sums.from(at * rows.len(), 0))
                });
                // SAFETY: the sums have room for these columns of each stream, filled out to whole panels. The
                // blocks lie in the output.
                unsafe {
                    first.write_bytes(0, streams * rows.len() * SUMS_STRIDE);
                    if resumes {
                        blocks.clone().for_each(|(origin, sums)| finish.load(origin, shape, sums));
                    }
                    for column in columns.clone().step_by(width) {
                        let sums = sums.from(0, column - columns.start);
                        self.add_panels(
                            [column / width, streams, apart / width],
                            (x, rows.len()),
                            sums,
                            staging,
                        );
                    }
                    blocks.for_each(|(origin, sums)| finish.store(origin, shape, sums, 1));
                }
            }
        }
    }

    /// The strip of these rows, as the routines read it.
    unsafe fn activations(&self, rows: &Range<usize>, scratch: Scratch) -> *const u8 {
        let segments = self.weights.segments;
        // SAFETY: the rows lie in the activations, and nothing else is using the scratch.
        unsafe {
            match self.x {
                Activations::Rounded(rounded) => return rounded.strip(rows.start).as_ptr().cast(),
                Activations::ToRound(x) => x.round(
                    rows.clone(),
                    scratch.slice(rows.len() * segments),
                    self.weights.routines,
                ),
                Activations::Floats(x) => {
                    for (at, to) in scratch.slice(rows.len() * segments).iter_mut().enumerate() {
                        to.write(x.segment(rows.start + at / segments, at % segments));
                    }
                }
            }
        }
        scratch.start(0)
    }

    /// Takes so many `panels` from the `first`, so many `apart`.
    ///
    /// # Safety
    ///
    /// `x` is a strip of so many rows, and `sums` is valid over those for each panel. If there are several, they
    /// are whole, and the rows are one or two that are rounded.
    unsafe fn add_panels(
        &self,
        [first, panels, apart]: [usize; 3],
        (x, rows): (*const u8, usize),
        sums: Grid,
        staging: Scratch,
    ) {
        let BlockMatrix { routines, segments, .. } = *self.weights;
        let staging = staging.start(STAGING_BYTES);
        let few = [routines.one_row, routines.two_rows].get(rows - 1).copied();
        let ahead = tuning().quantized.prefetched_bytes[usize::from(few.is_none())];
        let panel_stride = apart * self.weights.panel.bytes(segments);
        self.weights.with_panel(first, 0..segments, |args, done| {
            if let Activations::Floats(_) = self.x {
                for row in 0..rows {
                    let x = x.wrapping_add((row * segments + done) * size_of::<[f32; SEGMENT]>());
                    // SAFETY: the variant can run, and the row has these segments.
                    unsafe {
                        BlockArgs { x, sums: sums.at(row, 0).cast(), ..args }.call(routines.f32_row)
                    };
                }
            } else {
                let x = x.wrapping_add(done * rows * size_of::<RoundedSegment>());
                let args = BlockArgs {
                    x,
                    rows,
                    sums: sums.first.cast(),
                    staging,
                    ahead,
                    panels,
                    panel_stride,
                    ..args
                };
                // SAFETY: the variant can run, and the strip has these segments for every row.
                unsafe { args.call(few.unwrap_or(routines.rows)) };
            }
        });
    }
}
