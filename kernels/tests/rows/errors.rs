//! What does not fit is named, and nothing is written.

use kernels::{MatMut, MatRef, Row, row_kernel};

use crate::meaning::{summary, swapped};

#[row_kernel]
fn affine(y: &mut Row, x: Row, #[per_col] gain: Row, #[per_row] shift: f32, sums: &mut f32) {
    *y = x * gain + shift;
    *sums = y.sum();
}

#[test]
fn a_misfit_argument_is_named() {
    let refusal = |(rows, cols), gains, shifts, entries| {
        let (mut y, ones, mut sums) = ([7.0; 6], [1.0; 9], [7.0; 9]);
        let (view, x) = (
            MatMut::row_major(&mut y, 2, 3).unwrap(),
            MatRef::row_major(&ones, rows, cols).unwrap(),
        );
        let error =
            affine::with(view, x, &ones[..gains], &ones[..shifts], &mut sums[..entries]).run();
        assert_eq!((y, sums), ([7.0; 6], [7.0; 9]));
        error.unwrap_err().to_string()
    };
    assert_eq!(refusal((3, 2), 3, 2, 2), "`x` of `affine` is 3×2, and `y` of `affine` is 2×3");
    assert_eq!(refusal((2, 3), 2, 2, 2), "`gain` of `affine` has length 2, and 3 is needed");
    assert_eq!(refusal((2, 3), 3, 3, 2), "`shift` of `affine` has length 3, and 2 is needed");
    assert_eq!(refusal((2, 3), 3, 2, 0), "`sums` of `affine` has length 0, and 2 is needed");
}

#[test]
fn a_width_that_cannot_be_swapped_is_refused() {
    let (mut x, mut both) = ([7.0; 6], [7.0; 6]);
    let views =
        (MatMut::row_major(&mut x, 1, 6).unwrap(), MatMut::row_major(&mut both, 1, 6).unwrap());
    assert_eq!(
        swapped::with(views.0, views.1, &[1.0; 6]).run().unwrap_err().to_string(),
        "`swapped` swaps a row's elements, so it needs a width that is a multiple of 4, and not 6"
    );
    assert_eq!((x, both), ([7.0; 6], [7.0; 6]));
}

#[cfg(target_pointer_width = "64")]
#[test]
fn a_row_longer_than_its_len_can_say_is_refused() {
    let x = MatRef::strided(&[1.0], 0, (1, 1 << 32), (0, 0)).unwrap();
    assert_eq!(
        summary::with(&mut [0.0], &mut [0.0], &mut [0.0], &mut [0], x)
            .run()
            .unwrap_err()
            .to_string(),
        "the `len` of a row would reach 4294967296, and its type holds at most 4294967295"
    );
}

#[test]
fn no_rows_are_no_work() {
    let (y, x) = (MatMut::row_major(&mut [], 0, 2).unwrap(), MatRef::row_major(&[], 0, 2).unwrap());
    assert_eq!(affine::with(y, x, &[1.0; 2], &[], &mut []).run(), Ok(()));
}
