//! Transposes a grid of words, square by square.

use crate::gemm::table::kernel::{MoveArgs, Transposer, call};
use crate::grid::Grid;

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
