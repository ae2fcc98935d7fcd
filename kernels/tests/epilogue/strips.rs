//! Each variant on strips that touch guard pages, with arguments in every layout.

use kernels::__private::Strip;
use kernels::{Epilogue, MatRef};

use crate::formulas::{every_role, scaled_relu};
use crate::support::guard::{Guarded, Side};

/// The strip covers C from here on, so that every argument is read at an offset.
const ORIGIN: (usize, usize) = (1, 2);

fn guarded<T: Copy>(len: usize, side: Side, value: impl Fn(usize) -> T) -> Guarded<T> {
    Guarded::new(&(0..len).map(value).collect::<Vec<_>>(), side)
}

fn check(variant: usize, length: usize, lines_are_rows: bool, side: Side) {
    const LINES: usize = 2;
    let (height, width) = if lines_are_rows { (LINES, length) } else { (length, LINES) };
    let (rows, cols) = (ORIGIN.0 + height, ORIGIN.1 + width);
    let per_row = guarded(rows, side, |at| at as i16 - 9);
    let per_col = guarded(cols, side, |at| (at * 7) as u8);
    let elements = guarded(rows * cols, side, |at| at as i32 * 3);
    let sums = guarded(LINES * length, side, |at| at as i32 * 11);
    let (down, across) = (cols as isize, rows as isize);
    let layouts = [(0, (down, 1)), (0, (1, across)), (rows * cols - 1, (-down, -1)), (1, (0, 0))];
    for (first, strides) in layouts {
        let matrix = MatRef::strided(&elements, first, (rows, cols), strides).unwrap();
        let bound = every_role::with(&per_row, &per_col, matrix, 1);
        let Some(epilogue) = bound.with_variant(variant) else { return };
        epilogue.check([1, rows, cols]).unwrap();
        let mut c = guarded(LINES * length, side, |at| at as i8);
        let strip = Strip {
            batch: 0,
            row: ORIGIN.0,
            col: ORIGIN.1,
            lines_are_rows,
            length,
            lines: LINES,
            from: sums.as_ptr().cast(),
            from_stride: 4 * length as isize,
            to: c.as_mut_ptr().cast(),
            to_stride: length as isize,
        };
        // SAFETY: the strip lies within the shape that was checked, and covers both buffers.
        unsafe { epilogue.apply(&strip) };
        for (at, &found) in c.iter().enumerate() {
            let (line, along) = (at / length, at % length);
            let (i, j) = if lines_are_rows { (line, along) } else { (along, line) };
            let (i, j) = (ORIGIN.0 + i, ORIGIN.1 + j);
            let element = *matrix.get(i, j).unwrap();
            let expected = every_role(sums[at], per_row[i], per_col[j], element, at as i8, 1);
            assert_eq!(found, expected, "{epilogue:?} at {at} of {strip:?}, strides {strides:?}");
        }
    }
}

#[test]
fn no_variant_touches_a_byte_outside_its_strip() {
    for variant in 0..every_role::TABLE.variants().len() {
        for length in (1..=33).chain([63, 64, 65, 119, 130]) {
            for side in Side::BOTH {
                check(variant, length, false, side);
                check(variant, length, true, side);
            }
        }
    }
}

#[test]
fn a_misfit_argument_is_named() {
    let refusal = |epilogue: Result<(), kernels::Error>| epilogue.unwrap_err().to_string();
    let epilogue = scaled_relu::with(&[1.0; 2], &[0.0; 3], 6.0);
    assert_eq!(epilogue.check([1, 2, 3]), Ok(()));
    assert_eq!(
        refusal(epilogue.check([1, 1, 3])),
        "`scale` of `scaled_relu` has length 2, and 1 is needed"
    );
    assert_eq!(
        refusal(epilogue.check([1, 2, 4])),
        "`bias` of `scaled_relu` has length 3, and 4 is needed"
    );
    let transposed = MatRef::row_major(&[0; 6], 3, 2).unwrap();
    assert_eq!(
        refusal(every_role::with(&[0; 2], &[0; 3], transposed, 0).check([1, 2, 3])),
        "`element` of `every_role` is 3×2, and C is 2×3"
    );
}
