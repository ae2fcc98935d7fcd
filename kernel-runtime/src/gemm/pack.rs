//! Copies operands into the arrangement that a kernel reads.

use std::ops::Range;

use super::format::Format;
use super::grid::{Grid, chunks};
use super::kernel::{MoveArgs, Transposer, call};
use super::operand::{Feed, Source};

/// The scratch in which a computed operand is produced, a piece at a time.
pub const STAGING_BYTES: usize = 32 << 10;
/// A multiple of the steps in any word.
const ENCODED_STEPS: usize = 16;

/// Packs these lines and steps of `source` at the start of `to`.
///
/// # Safety
///
/// The ranges lie in the source, and only its last word may be partial. `to` has room for them,
/// and `staging` has [`STAGING_BYTES`] if the source is computed. The CPU can run the format's
/// routines.
pub unsafe fn pack(
    format: &Format,
    source: Source,
    (lines, steps): (&Range<usize>, &Range<usize>),
    to: Feed,
    staging: *mut u8,
) {
    if lines.is_empty() || steps.is_empty() {
        return;
    }
    match source {
        Source::Matrix(grid) => {
            // SAFETY: the caller's promise.
            unsafe {
                pack_grid(
                    format,
                    grid.from(lines.start, steps.start),
                    to,
                    [lines.len(), steps.len()],
                )
            }
        }
        Source::Computed(operand) => {
            let width = to.panels.map_or(1, |(width, _)| width);
            let mut left = lines.clone();
            if let Some(from) = operand.as_narrow_panels(format, width)
                && [from, to].iter().all(|feed| has_no_gaps(feed, width))
                && lines.start.is_multiple_of(width)
                && steps.start.is_multiple_of(format.group)
            {
                let from = from.from(lines.start, steps.start / format.group);
                let whole = lines.len() / width * width;
                // SAFETY: the caller's promise.
                unsafe { widen_panels(format, [from, to], width, [whole, steps.len()]) };
                left.start += whole;
            }
            let depth = STAGING_BYTES / (width * format.source_bytes * format.group) * format.group;
            let staged = Grid::dense(staging, width, format.source_bytes);
            for panel in chunks(&left, width).filter(|panel| !panel.is_empty()) {
                for piece in chunks(steps, depth) {
                    let to =
                        to.from(panel.start - lines.start, format.words(piece.start - steps.start));
                    let shape = [panel.len(), piece.len()];
                    // SAFETY: the piece fits the staging area, and the rest is the caller's promise.
                    unsafe {
                        operand.produce(panel.clone(), piece, staged);
                        pack_grid(format, staged, to, shape);
                    }
                }
            }
        }
        Source::Packed(..) => unreachable!("a packed operand is read where it is"),
    }
}

fn has_no_gaps(feed: &Feed, width: usize) -> bool {
    feed.panels.is_some() && feed.words.strides[1] == feed.words.strides[0] * width as isize
}

/// Whole panels with no gaps are runs of elements, in the same order narrow or wide.
unsafe fn widen_panels(
    format: &Format,
    [from, to]: [Feed; 2],
    width: usize,
    [lines, depth]: [usize; 2],
) {
    let run =
        |feed: Feed, line, bytes: usize| Grid::dense(feed.from(line, 0).words.first, 0, bytes).t();
    let elements = width * format.words(depth) * format.group;
    for line in (0..lines).step_by(width) {
        let (from, to) = (run(from, line, format.source_bytes), run(to, line, format.word_bytes));
        // SAFETY: both have the whole panel, and a partial word is padded with zeros.
        unsafe { (format.encode)(from, to, [1, elements]) };
    }
}

unsafe fn pack_grid(format: &Format, from: Grid, to: Feed, [lines, depth]: [usize; 2]) {
    let Some((width, apart)) = to.panels else {
        // SAFETY: as in `pack`.
        return unsafe { (format.encode)(from, to.words, [lines, depth]) };
    };
    if !format.is_plain() && from.is_contiguous(0, format.source_bytes) {
        // A few steps at a time, from end to end, which is what the hardware prefetches.
        for steps in chunks(&(0..depth), ENCODED_STEPS) {
            for panel in chunks(&(0..lines), width) {
                let to = to.from(panel.start, steps.start / format.group).words;
                let from = from.from(panel.start, steps.start);
                // SAFETY: the piece lies within the shape, and starts a word.
                unsafe { (format.encode)(from, to, [panel.len(), steps.len()]) };
            }
        }
        return;
    }
    let is_contiguous = format.is_plain() && from.is_contiguous(0, format.word_bytes);
    let mut copied = 0;
    if let Some(copy) = format.copy.filter(|_| is_contiguous && lines >= width) {
        copied = lines / width * width;
        // Each step is read from end to end, which is what the hardware prefetches.
        let mut args = MoveArgs {
            from: from.first,
            from_line: 0,
            from_inner: (width * format.word_bytes) as isize,
            from_outer: from.strides[1],
            to: to.words.first,
            to_line: 0,
            to_inner: apart,
            to_outer: to.words.strides[1],
            inner: lines / width,
            outer: depth,
        };
        // SAFETY: these are the whole panels of the shape.
        unsafe { call(copy, &mut args) };
    }

    let words = depth / format.group;
    let transposer =
        format.transposer.filter(|_| !is_contiguous && format.is_words_along_k(from, 0));
    for first in (copied..lines).step_by(width) {
        let (from, to, lines) =
            (from.from(first, 0), to.from(first, 0).words, width.min(lines - first));
        // SAFETY: the panel lies within the shape.
        unsafe {
            let Some(transposer) = transposer else {
                (format.encode)(from, to, [lines, depth]);
                continue;
            };
            transpose(transposer, Feed::in_place(from, format).words, to, [lines, words]);
            let done = words * format.group;
            if done < depth {
                (format.encode)(from.from(0, done), to.from(0, words), [lines, depth - done]);
            }
        }
    }
}

/// Copies `from`, contiguous along its second axis, to `to`, contiguous along its first.
///
/// # Safety
///
/// The grids are valid over the shape, apart, and of the transposer's words, and the CPU can run it.
pub unsafe fn transpose(transposer: Transposer, from: Grid, to: Grid, [lines, words]: [usize; 2]) {
    let side = transposer.side;
    let squares = |(line, word), outer, inner| MoveArgs {
        from: from.at(line, word),
        from_line: from.strides[0],
        from_inner: side as isize * from.strides[1],
        from_outer: side as isize * from.strides[0],
        to: to.at(line, word),
        to_line: to.strides[1],
        to_inner: side as isize * to.strides[1],
        to_outer: side as isize * to.strides[0],
        inner,
        outer,
    };
    let (down, across) = (lines / side, words / side);
    if down > 0 && across > 0 {
        // SAFETY: these are the whole squares of the shape.
        unsafe { call(transposer.whole, &mut squares((0, 0), down, across)) };
    }
    for line in (0..lines).step_by(side) {
        let first = if line < down * side { across * side } else { 0 };
        for word in (first..words).step_by(side) {
            let mut args = squares((line, word), side.min(lines - line), side.min(words - word));
            // SAFETY: the square is cut to the shape.
            unsafe { call(transposer.edge, &mut args) };
        }
    }
}
