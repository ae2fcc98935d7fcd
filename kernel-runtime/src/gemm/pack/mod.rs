//! Copies operands into the arrangement that a kernel reads.

mod coded;
mod format;
mod halves;
mod prepacked;
mod transpose;
mod words;

use std::mem::MaybeUninit;
use std::ops::Range;

pub use self::coded::{Coded, Decoded};
pub use self::format::{Format, convert_run};
pub use self::prepacked::{Prepacked, Side, Unpacked};
pub use self::transpose::transpose;
pub use self::words::{OperandData, Packing, Produce, Words};
use super::table::kernel::{MoveArgs, Routine, call};
use crate::cpu::CACHE_LINE;
use crate::grid::{Grid, chunks};
use crate::scratch::{OnStack, Scratch};

/// The scratch in which a computed operand is produced, a piece at a time.
pub const STAGING_BYTES: usize = 32 << 10;
/// The steps of a narrow panel that are copied together.
const NARROW_STEPS: usize = 8;
/// The words that are converted together, and the room for those of several panels.
const ENCODED_WORDS: usize = 8;
const ENCODED_BYTES: usize = 4 << 10;

/// Packs these lines and steps of `source` at the start of `to`. A computed source needs
/// [`STAGING_BYTES`] of `staging`.
///
/// # Safety
///
/// The ranges lie in the source, and only its last word may be partial. `to` has room for them,
/// and the CPU can run the format's routines.
pub unsafe fn pack(
    format: &Format,
    source: OperandData,
    (lines, steps): (&Range<usize>, &Range<usize>),
    to: Words,
    staging: Scratch,
) {
    if lines.is_empty() || steps.is_empty() {
        return;
    }
    match source {
        OperandData::Matrix(grid) => {
            let from = grid.from(lines.start, steps.start);
            // SAFETY: the ranges lie in the matrix, and `to` has room for them.
            unsafe { pack_grid(format, from, to, [lines.len(), steps.len()]) }
        }
        OperandData::Computed(operand) => {
            // A complex element spans two lines, and is slow to produce by halves.
            let width = to.panels.map_or(2, |(width, _)| width);
            let mut left = lines.clone();
            if let Some(from) = operand.as_narrow_panels(format, width)
                && [from, to].iter().all(|words| has_no_gaps(words, width))
                && lines.start.is_multiple_of(width)
                && steps.start.is_multiple_of(format.group)
            {
                let from = from.from(lines.start, steps.start / format.group);
                let whole = lines.len() / width * width;
                // SAFETY: these are whole panels of the ranges, in the source and in `to`.
                unsafe { widen_panels(format, [from, to], width, [whole, steps.len()]) };
                left.start += whole;
            }
            let depth = STAGING_BYTES / (width * format.source_bytes * format.group) * format.group;
            let staged = match to.panels {
                Some(_) => staging.grid([width, depth], format.source_bytes),
                None => staging.grid([depth, width], format.source_bytes).t(),
            };
            for panel in chunks(&left, width).filter(|panel| !panel.is_empty()) {
                for piece in chunks(steps, depth) {
                    let to =
                        to.from(panel.start - lines.start, format.words(piece.start - steps.start));
                    let shape = [panel.len(), piece.len()];
                    // SAFETY: the piece lies within the ranges, and fits the staged grid.
                    unsafe {
                        operand.produce(panel.clone(), piece, staged);
                        pack_grid(format, staged, to, shape);
                    }
                }
            }
        }
        OperandData::Packed(..) => unreachable!("a packed operand is read where it is"),
    }
}

fn has_no_gaps(words: &Words, width: usize) -> bool {
    words.panels.is_some() && words.grid.strides[1] == words.grid.strides[0] * width as isize
}

/// Whole panels with no gaps are runs of elements, in the same order narrow or wide.
///
/// # Safety
///
/// Both are such panels of `width` over the shape, and apart. `from` has unconverted elements.
unsafe fn widen_panels(
    format: &Format,
    [from, to]: [Words; 2],
    width: usize,
    [lines, depth]: [usize; 2],
) {
    let run = |words: Words, line, bytes: usize| {
        Grid::dense(words.from(line, 0).grid.first, 0, bytes).t()
    };
    let elements = width * format.words(depth) * format.group;
    for line in (0..lines).step_by(width) {
        let (from, to) = (run(from, line, format.source_bytes), run(to, line, format.word_bytes));
        // SAFETY: both have the whole panel, and a partial word is padded with zeros.
        unsafe { format.encode(from, to, [1, elements]) };
    }
}

/// # Safety
///
/// Both are valid over the shape, and apart, and the CPU can run the format's routines.
unsafe fn pack_grid(format: &Format, from: Grid, to: Words, [lines, depth]: [usize; 2]) {
    let Some((width, apart)) = to.panels else {
        // SAFETY: both grids are valid over the shape, and apart.
        return unsafe { format.encode(from, to.grid, [lines, depth]) };
    };
    if !format.is_plain() && from.is_contiguous(0, format.source_bytes) {
        // SAFETY: both are valid over the shape, and apart.
        return unsafe { encode_panels(format, from, to, [lines, width, depth]) };
    }
    let is_contiguous = format.is_plain() && from.is_contiguous(0, format.word_bytes);
    let mut copied = 0;
    if let Some(copy) = format.copy.filter(|_| is_contiguous && lines >= width) {
        copied = lines / width * width;
        // SAFETY: these are the whole panels of the shape.
        unsafe { copy_panels(copy, from, (to.grid, apart), [lines / width, width, depth]) };
    }

    let words = depth / format.group;
    let transposer = format.transposer.filter(|_| !is_contiguous && format.is_words_along_k(from));
    for first in (copied..lines).step_by(width) {
        let (from, to, lines) =
            (from.from(first, 0), to.from(first, 0).grid, width.min(lines - first));
        // SAFETY: the panel lies within the shape.
        unsafe {
            let Some(transposer) = transposer else {
                format.encode(from, to, [lines, depth]);
                continue;
            };
            transpose(transposer, Words::in_place(from, format).grid, to, [lines, words]);
            let done = words * format.group;
            if done < depth {
                format.encode(from.from(0, done), to.from(0, words), [lines, depth - done]);
            }
        }
    }
}

/// Takes a few steps at a time from end to end, which is what the hardware prefetches. Converting is slow in short
/// runs, so narrow panels are converted several together, and then copied apart.
///
/// # Safety
///
/// As for [`pack_grid`], into panels of `width`, from a grid that is contiguous along its lines.
unsafe fn encode_panels(format: &Format, from: Grid, to: Words, [lines, width, depth]: [usize; 3]) {
    let mut stack = MaybeUninit::<OnStack<ENCODED_BYTES>>::uninit();
    let (stack, bytes) = (Scratch::on_stack(&mut stack), format.word_bytes);
    let is_narrow = width * bytes < CACHE_LINE && bytes.is_power_of_two();
    let together =
        if is_narrow { ENCODED_BYTES / (ENCODED_WORDS * width * bytes) * width } else { width };
    for steps in chunks(&(0..depth), ENCODED_WORDS * format.group) {
        let (first, words) = (steps.start / format.group, format.words(steps.len()));
        for some in chunks(&(0..lines), together) {
            let place = |line| to.from(line, first).grid;
            let encoded =
                if is_narrow { stack.grid([some.len(), words], bytes) } else { place(some.start) };
            // SAFETY: the piece lies within the shape and starts a word, and each panel has room for its part.
            unsafe {
                format.encode(
                    from.from(some.start, steps.start),
                    encoded,
                    [some.len(), steps.len()],
                );
                for panel in chunks(&some, width).filter(|_| is_narrow) {
                    encoded.from(panel.start - some.start, 0).copy_to(
                        place(panel.start),
                        [panel.len(), words],
                        bytes,
                    );
                }
            }
        }
    }
}

/// Each step is read from end to end, which is what the hardware prefetches. Narrow panels take a few steps
/// together, so that each cache line of theirs is written at one visit.
///
/// # Safety
///
/// `copy` moves `width` words, and both grids are contiguous along so many panels' lines. Those of `to` are
/// `apart`.
unsafe fn copy_panels(
    copy: Routine,
    from: Grid,
    (to, apart): (Grid, isize),
    [panels, width, depth]: [usize; 3],
) {
    let is_narrow = to.strides[1] < CACHE_LINE as isize;
    for steps in chunks(&(0..depth), if is_narrow { NARROW_STEPS } else { depth.max(1) }) {
        let across = (panels, width as isize * to.strides[0], apart);
        let down = (steps.len(), from.strides[1], to.strides[1]);
        let [(inner, from_inner, to_inner), (outer, from_outer, to_outer)] =
            if is_narrow { [down, across] } else { [across, down] };
        let (from, to) = (from.at(0, steps.start), to.at(0, steps.start));
        let mut args = MoveArgs {
            from,
            from_line: 0,
            from_inner,
            from_outer,
            to,
            to_line: 0,
            to_inner,
            to_outer,
            inner,
            outer,
        };
        // SAFETY: these are some steps of each panel.
        unsafe { call(copy, &mut args) };
    }
}
