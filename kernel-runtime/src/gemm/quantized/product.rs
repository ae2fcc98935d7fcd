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
//! A sum is taken by one routine from start to end, so nothing about threads or strips can change it.

use std::ops::Range;

use super::activations::{FloatRows, RoundedRows, strip_rows};
use super::weights::BlockMatrix;
use crate::blocks::{
    BlockArgs, MOST_COLUMNS, RoundedSegment, SEGMENT, STAGING_BYTES, SUMS_COLUMNS, SUMS_STRIDE,
};
use crate::gemm::output::Output;
use crate::gemm::parallel::{ThreadScratch, Threading};
use crate::grid::{Grid, chunks, share};
use crate::scratch::{Scratch, total_bytes};
use crate::tuning::{QuantizedLimits, tuning};
use crate::{Error, threads};

/// The left operand, and how it is to be multiplied.
#[derive(Clone, Copy)]
pub enum Activations<'a> {
    /// As they are, a row at a time.
    Floats(FloatRows),
    ToRound(FloatRows),
    Rounded(&'a RoundedRows),
}

struct Product<'a> {
    x: Activations<'a>,
    weights: &'a BlockMatrix,
    output: Output<'a>,
    /// Of the activations, the sums and the routines' staging.
    scratch_bytes: [usize; 3],
}

/// # Safety
///
/// `x` is borrowed and has `m` rows of the weights' k, and the weights are aligned with it. The output is
/// m×n and not empty, its sums are `f32`, and nothing else is using it.
pub unsafe fn product(
    (x, m): (Activations, usize),
    weights: &BlockMatrix,
    output: Output,
    threading: Threading,
) -> Result<(), Error> {
    let ((k, n), limits) = (weights.shape, &tuning().quantized);
    let (rows, segment_bytes) = match x {
        Activations::Floats(_) => (m, size_of::<[f32; SEGMENT]>()),
        Activations::ToRound(_) => (strip_rows(m, k), size_of::<RoundedSegment>()),
        Activations::Rounded(rounded) => (rounded.strip_rows, 0),
    };
    let scratch_bytes =
        [rows * weights.segments * segment_bytes, rows * SUMS_STRIDE, STAGING_BYTES];
    let product = Product { x, weights, output, scratch_bytes };

    let strips = m.div_ceil(rows);
    let (threads, parts) = sharing((x, strips), [m, n, k], threading, limits);
    ThreadScratch::take(threads, total_bytes(scratch_bytes))?.each(
        strips * parts,
        &|task, scratch| {
            let first = task / parts * rows;
            let columns = share(&(0..n), MOST_COLUMNS, (task % parts, parts));
            // SAFETY: each task has a block of the output that is apart from the others', and its own scratch.
            unsafe { product.run(first..m.min(first + rows), columns, scratch) };
        },
    );
    Ok(())
}

/// How many threads to use, and the parts into which they cut each strip's columns.
fn sharing(
    (x, strips): (Activations, usize),
    [m, n, k]: [usize; 3],
    threading: Threading,
    limits: &QuantizedLimits,
) -> (usize, usize) {
    let passes = match x {
        Activations::Floats(_) => m * limits.decoding_rows,
        _ => m + strips,
    };
    let wanted = match threading.split {
        Some([down, across]) => down.saturating_mul(across),
        None => passes.saturating_mul(n).saturating_mul(k) / limits.thread_steps,
    };
    let panels = n.div_ceil(MOST_COLUMNS);
    let wanted = wanted.min(strips * panels);
    let threads = if wanted > 1 { wanted.min(threads::available(threading.limit)) } else { 1 };
    if threads == 1 {
        return (1, 1);
    }
    // Each task rounds its strip anew, so there are few, unless each is still wide.
    let most_tasks = threads * tuning().threads.tasks_per_thread;
    let fewest = (n / limits.task_columns).clamp(1, most_tasks.div_ceil(strips));
    let is_even =
        |parts: &usize| (strips * parts).is_multiple_of(threads) || strips * parts >= most_tasks;
    (threads, (fewest..panels).find(is_even).unwrap_or(panels))
}

impl Product<'_> {
    /// # Safety
    ///
    /// The rows are one strip, the columns start at a panel, and this block of the output and the scratch
    /// are the caller's alone.
    unsafe fn run(&self, rows: Range<usize>, columns: Range<usize>, scratch: Scratch) {
        let [x_room, sums, staging] = scratch.regions(self.scratch_bytes);
        // SAFETY: the rows lie in the activations, and their room is this task's.
        let x = unsafe { self.activations(&rows, x_room) };
        let first = sums.start(rows.len() * SUMS_STRIDE);
        let sums = Grid { first, strides: [SUMS_STRIDE as isize, size_of::<f32>() as isize] };
        let width = self.weights.panel.columns;
        for columns in chunks(&columns, SUMS_COLUMNS) {
            let (origin, shape) = ([rows.start, columns.start], [rows.len(), columns.len()]);
            // SAFETY: the sums have room for these columns, filled out to whole panels. The block lies in
            // the output.
            unsafe {
                first.write_bytes(0, rows.len() * SUMS_STRIDE);
                if self.output.resumes {
                    self.output.finish.load(origin, shape, sums);
                }
                for column in columns.clone().step_by(width) {
                    let sums = sums.from(0, column - columns.start);
                    self.add_panel(column / width, (x, rows.len()), sums, staging);
                }
                self.output.finish.store(origin, shape, sums, 1);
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

    /// # Safety
    ///
    /// `x` is a strip of so many rows, and `sums` is valid over those and a whole panel.
    unsafe fn add_panel(
        &self,
        panel: usize,
        (x, rows): (*const u8, usize),
        sums: Grid,
        staging: Scratch,
    ) {
        let BlockMatrix { routines, segments, .. } = *self.weights;
        let staging = staging.start(STAGING_BYTES);
        let rounded =
            *[routines.one_row, routines.two_rows].get(rows - 1).unwrap_or(&routines.rows);
        self.weights.with_panel(panel, 0..segments, |args, done| {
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
                let args = BlockArgs { x, rows, sums: sums.first.cast(), staging, ..args };
                // SAFETY: the variant can run, and the strip has these segments for every row.
                unsafe { args.call(rounded) };
            }
        });
    }
}
