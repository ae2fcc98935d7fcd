//! Inputs that other libraries have got wrong, each with its right answer.

use fastrand::Rng;
use kernels::{Gemm, MatMut, MatRef};

use crate::case::{Case, Float, Shape, dense_layouts, random_layouts};
use crate::folds::min_plus;
use crate::support::matrix::Matrix;

/// Fills A and B with `operand` and C with `old`, and expects `expected` in all of C.
fn assert_uniform<T: Float>(shape: Shape, [alpha, operand, beta, old]: [f32; 4], expected: f32) {
    let mut rng = Rng::with_seed(1);
    for layouts in dense_layouts(shape).chain((0..12).map(|_| random_layouts(&mut rng, shape))) {
        let Case { a, b, .. } = Case::filled(layouts, || T::from(operand));
        let mut c = Matrix::new(layouts[2], || T::from(old));
        let gemm = Gemm::new(a.view(), b.view()).alpha(T::from(alpha)).beta(T::from(beta));
        gemm.run(c.view_mut()).unwrap();
        c.for_each(|at, found| assert_eq!(found, T::from(expected), "at {at:?} of {layouts:?}"));
    }
}

fn assert_uniform_in_both(shape: Shape, values: [f32; 4], expected: f32) {
    assert_uniform::<f32>(shape, values, expected);
    assert_uniform::<f64>(shape, values, expected);
}

#[test]
fn c_is_unread_at_beta_zero() {
    for (m, n, k) in [(17, 33, 5), (1, 33, 5), (17, 1, 5), (1, 1, 5), (5, 3, 2100), (2, 3, 0)] {
        assert_uniform_in_both((m, n, k), [1.0, 1.0, 0.0, f32::NAN], k as f32);
        assert_uniform_in_both((m, n, k), [2.0, 1.0, -0.0, f32::NAN], 2.0 * k as f32);
    }
}

#[test]
fn a_and_b_are_unread_at_alpha_zero() {
    for shape in [(17, 33, 5), (1, 33, 5), (17, 1, 5)] {
        assert_uniform_in_both(shape, [0.0, f32::NAN, 2.0, 3.0], 6.0);
        assert_uniform_in_both(shape, [0.0, f32::NAN, 0.0, f32::NAN], 0.0);
    }
}

#[test]
fn an_empty_k_leaves_the_identity() {
    assert_uniform_in_both((2, 3, 0), [1.0, 1.0, 2.0, 3.0], 6.0);

    let (empty, mut c) = (MatRef::<f32>::row_major(&[], 1, 0).unwrap(), [3.0]);
    let gemm = || Gemm::new(empty, empty.t()).kernel(min_plus::TABLE);
    gemm().accumulate().run(MatMut::row_major(&mut c, 1, 1).unwrap()).unwrap();
    assert_eq!(c, [3.0]);
    gemm().run(MatMut::row_major(&mut c, 1, 1).unwrap()).unwrap();
    assert_eq!(c, [f32::INFINITY]);
}

#[test]
fn an_empty_c_returns_at_once_however_long_its_other_side() {
    let a = MatRef::<f32>::row_major(&[], usize::MAX / 8, 0).unwrap();
    let b = MatRef::<f32>::row_major(&[], 0, 0).unwrap();
    let c = MatMut::<f32>::row_major(&mut [], a.rows(), 0).unwrap();
    assert_eq!(Gemm::new(a, b).beta(2.0).run(c), Ok(()));
}

#[test]
fn an_infinity_meets_no_padding() {
    for shape in [(17, 33, 5), (1, 33, 37), (19, 1, 37), (3, 3, 70)] {
        assert_uniform_in_both(shape, [1.0, f32::INFINITY, 0.0, 0.0], f32::INFINITY);
    }
}

#[test]
fn a_negative_stride_is_not_taken_for_contiguous() {
    let a = MatRef::row_major(&[1.0f32, 2.0, 3.0, 4.0], 2, 2).unwrap();
    let identity = MatRef::row_major(&[1.0f32, 0.0, 0.0, 1.0], 2, 2).unwrap();
    let mut c = [0.0f32; 4];
    Gemm::new(a, identity).run(MatMut::strided(&mut c, 1, (2, 2), (2, -1)).unwrap()).unwrap();
    assert_eq!(c, [2.0, 1.0, 4.0, 3.0]);
}

#[test]
fn a_stride_may_be_zero_and_on_an_axis_of_one_anything() {
    let ones = MatRef::row_major(&[1.0f64; 8], 2, 4).unwrap();
    for unused in [0, 1, -5, isize::MIN, isize::MAX] {
        let one = MatRef::strided(&[1.0f64], 0, (4, 1), (0, unused)).unwrap();
        let mut c = [0.0f64; 2];
        let view = MatMut::strided(&mut c, 0, (2, 1), (1, unused)).unwrap();
        Gemm::new(ones, one).run(view).unwrap();
        assert_eq!(c, [4.0, 4.0]);
    }
}
