//! Bad input is an error that names the numbers at fault, with C untouched.

use std::fmt::Debug;

use kernels::{Error, Gemm, MatMut, MatRef};

#[track_caller]
pub fn assert_refused(result: Result<impl Debug, Error>, mentions: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(mentions.iter().all(|text| message.contains(text)), "{message}");
}

#[test]
fn shapes_that_disagree() {
    let ones = |rows, cols| MatRef::row_major(&[1.0f32; 40], rows, cols).unwrap();
    for [a, b, shape] in [
        [(2, 3), (4, 5), (2, 5)],
        [(2, 3), (3, 5), (4, 5)],
        [(2, 3), (3, 5), (2, 4)],
        [(2, 3), (3, 5), (5, 2)],
        [(0, 3), (4, 5), (0, 5)],
        [(2, 0), (0, 5), (2, 4)],
    ] {
        for alpha in [1.0, 0.0] {
            let mut c = [7.0f32; 20];
            let gemm = Gemm::new(ones(a.0, a.1), ones(b.0, b.1)).alpha(alpha);
            let result = gemm.run(MatMut::row_major(&mut c, shape.0, shape.1).unwrap());
            let named = [a, b, shape].map(|(rows, cols)| format!("{rows}×{cols}"));
            assert_refused(result, &named.each_ref().map(String::as_str));
            assert_eq!(c, [7.0; 20]);
        }
    }
}

#[test]
fn a_slice_that_is_too_short() {
    let mut data = [0.0f64; 11];
    assert_refused(MatRef::row_major(&data, 3, 4), &["3×4", "11"]);
    assert_refused(MatMut::col_major(&mut data, 3, 4), &["3×4", "11"]);
    assert_refused(MatRef::strided(&data, 1, (2, 3), (4, -1)), &["2×3", "-1"]);
    assert_refused(MatRef::strided(&data, 11, (1, 1), (0, 0)), &["1×1", "11"]);
}

#[test]
fn sizes_that_overflow() {
    let (data, half) = ([0.0f32; 8], 1usize << (usize::BITS / 2));
    for (rows, cols) in [(half, half), (usize::MAX, usize::MAX), (usize::MAX / 2 + 1, 2)] {
        assert_refused(MatRef::row_major(&data, rows, cols), &[&rows.to_string()]);
        assert_refused(MatRef::strided(&data, 0, (rows, cols), (0, 0)), &[&rows.to_string()]);
    }
    for stride in [isize::MAX, isize::MIN, isize::MIN / 2] {
        assert_refused(MatRef::strided(&data, 0, (5, 1), (stride, 1)), &[&stride.to_string()]);
    }
    assert_refused(MatRef::strided(&data, usize::MAX, (2, 1), (1, 1)), &[&usize::MAX.to_string()]);
}

#[test]
fn an_output_is_refused_exactly_when_it_overlaps_itself() {
    let mut data = [0.0f32; 100];
    for index in 0..13 * 13 * 16 {
        let (rows, cols) = (index % 4 + 1, index / 4 % 4 + 1);
        let strides = (index / 16 % 13 - 6, index / 16 / 13 - 6);
        let places: std::collections::BTreeSet<isize> =
            (0..rows * cols).map(|at| at / cols * strides.0 + at % cols * strides.1).collect();
        let view = MatMut::strided(&mut data, 50, (rows as usize, cols as usize), strides);
        if places.len() < (rows * cols) as usize {
            assert_refused(view, &["overlaps", &format!("{rows}×{cols}")]);
        } else {
            view.unwrap();
        }
    }
}

#[test]
fn a_block_or_a_split_outside_its_matrix() {
    let matrix = MatRef::row_major(&[0.0f32; 12], 3, 4).unwrap();
    assert_refused(matrix.block((2, 1), (2, 2)), &["(2, 1)", "2×2", "3×4"]);
    assert_refused(matrix.block((usize::MAX, 0), (2, 2)), &["3×4"]);
    assert_refused(matrix.split_at_row(4), &["3×4"]);
    assert_refused(matrix.split_at_col(5), &["3×4"]);
}

#[test]
fn the_error_can_cross_threads() {
    let error = MatRef::<f32>::row_major(&[], 1, 1).unwrap_err();
    let boxed: Box<dyn std::error::Error + Send + Sync + 'static> = error.clone().into();
    assert_eq!(boxed.downcast_ref(), Some(&error));
}
