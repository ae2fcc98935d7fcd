//! Transposes a grid of words, square by square.

use crate::gemm::table::kernel::{MoveArgs, Transposer, call};
use crate::grid::Grid;

/// With up to this many lines or words, a square takes longer than its words do one by one.
const MOST_COPIED: usize = 3;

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
    if lines.min(words) <= MOST_COPIED {
        // SAFETY: both grids have words of this size.
        return unsafe { from.copy_to(to, [lines, words], to.strides[0] as usize) };
    }
    // Each axis has whole squares, and then one that overlaps them. If it is too short for one, it has a part.
    let runs = |length: usize| {
        let last = (!length.is_multiple_of(side)).then_some((length.saturating_sub(side), 1));
        [Some((0, length / side)).filter(|it| it.1 > 0), last].into_iter().flatten()
    };
    for (line, down) in runs(lines) {
        for (word, across) in runs(words) {
            if lines.min(words) >= side {
                // SAFETY: these squares lie within the shape.
                unsafe { call(transposer.whole, &mut squares((line, word), down, across)) };
                continue;
            }
            for at in 0..down * across {
                let corner =
                    if down > 1 { (line + at * side, word) } else { (line, word + at * side) };
                // SAFETY: the square is cut to the shape.
                unsafe {
                    call(transposer.edge, &mut squares(corner, side.min(lines), side.min(words)))
                };
            }
        }
    }
}
