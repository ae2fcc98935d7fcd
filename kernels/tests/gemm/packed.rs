//! Operands that are packed once and then multiplied in every way.

use std::any::type_name;

use fastrand::Rng;
use kernels::{Complex, Gemm, MatMut, MatRef, Operand, Packable, Packed, f16};

use crate::case::{Case, Float, POOL, Shape, large_shapes, random_layouts, small_shape};
use crate::errors::assert_refused;
use crate::folds::{hash, min_plus, sgemm};
use crate::support::matrix::{Layout, Matrix, fold};

fn either_or_both_sides<T: Float>(rng: &mut Rng, shape: Shape) {
    let layouts = random_layouts(rng, shape);
    let mut case = Case::<T>::exact(rng, layouts);
    let (a, b) = (Packed::lhs(case.a.view()).unwrap(), Packed::rhs(case.b.view()).unwrap());
    assert_eq!((a.rows(), b.cols(), a.cols()), shape);
    for sides in 0..3 {
        case.c = Matrix::new(Layout::random(rng, shape.0, shape.1), || T::from(rng.i8(..)));
        let a: Operand<T> = if sides == 0 { case.a.view().into() } else { (&a).into() };
        let b: Operand<T> = if sides == 1 { case.b.view().into() } else { (&b).into() };
        let (mut c, beta) = (case.c.clone(), rng.i8(0..3));
        let gemm = Gemm::new(a, b).beta(T::from(beta)).threads(rng.usize(1..=4));
        let gemm = if rng.u8(..4) == 0 { gemm.reproducible() } else { gemm };
        POOL.install(|| gemm.run(c.view_mut())).unwrap();
        case.assert_product(&c, 1, beta);
    }
}

#[test]
fn stock_products_with_either_layout_of_c() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..80 {
        let shapes = [small_shape(rng), small_shape(rng)];
        either_or_both_sides::<f32>(rng, shapes[0]);
        either_or_both_sides::<f64>(rng, shapes[1]);
    }
    large_shapes().into_iter().for_each(|shape| either_or_both_sides::<f32>(rng, shape));
}

#[test]
fn a_user_s_kernel_keeps_its_order() {
    let rng = &mut Rng::with_seed(2);
    for shape in [(1, 30, 9), (30, 1, 9), (14, 25, 33), (3, 13, 2300), (2, 3, 0)] {
        let layouts = random_layouts(rng, shape);
        let (a, b) =
            (Matrix::new(layouts[0], || rng.u8(..)), Matrix::new(layouts[1], || rng.i16(..)));
        let left = Packed::lhs_for(hash::TABLE, a.view()).unwrap();
        let right = Packed::rhs_for(hash::TABLE, b.view()).unwrap();
        for layout in Layout::both(shape.0, shape.1) {
            let blank = Matrix::new(layout, || 0);
            let expected = blank.mapped(|at, _| fold((&a, &b), at, 17, hash));
            for gemm in
                [Gemm::new(&left, b.view()), Gemm::new(a.view(), &right), Gemm::new(&left, &right)]
            {
                let mut c = blank.clone();
                gemm.kernel(hash::TABLE).run(c.view_mut()).unwrap();
                assert_eq!(c, expected);
            }
        }
    }
}

#[test]
fn weights_outlive_their_source_and_serve_many_threads() {
    let layouts = [Layout::row_major(5, 40), Layout::col_major(40, 70), Layout::row_major(5, 70)];
    let case = Case::<f32>::exact(&mut Rng::with_seed(3), layouts);
    let weights = Packed::rhs(case.b.clone().view()).unwrap();
    POOL.broadcast(|_| {
        let mut c = case.c.clone();
        Gemm::new(case.a.view(), &weights).run(c.view_mut()).unwrap();
        case.assert_product(&c, 1, 0);
    });
}

#[test]
fn an_operand_packed_for_the_other_side_is_the_same_matrix() {
    let rng = &mut Rng::with_seed(4);
    let layouts = random_layouts(rng, (70, 9, 21));
    let case = Case::<f32>::exact(rng, layouts);
    let (a, b) = (Packed::rhs(case.a.view()).unwrap(), Packed::lhs(case.b.view()).unwrap());
    let mut c = case.c.clone();
    Gemm::new(&a, &b).run(c.view_mut()).unwrap();
    case.assert_product(&c, 1, 0);
}

#[test]
fn a_mismatch_is_refused_with_c_untouched() {
    let ones = |rows, cols| MatRef::row_major(&[1.0f32; 12], rows, cols).unwrap();
    let weights = Packed::rhs_for(min_plus::TABLE, ones(3, 4)).unwrap();
    let mut c = [7.0f32; 8];
    let mut view = MatMut::row_major(&mut c, 2, 4).unwrap();
    let other_table = Gemm::new(ones(2, 3), &weights).kernel(sgemm::TABLE);
    assert_refused(other_table.run(view.reborrow()), &["min_plus", "sgemm"]);
    assert_refused(Gemm::new(ones(2, 3), &weights).run(view.reborrow()), &["min_plus"]);
    let other_shape = Gemm::new(ones(2, 5), &weights).kernel(min_plus::TABLE);
    assert_refused(other_shape.run(view), &["2×5", "3×4"]);
    assert_eq!(c, [7.0; 8]);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_matrix_too_large_to_pack_is_an_error() {
    let vast = MatRef::strided(&[1.0f32], 0, (1 << 31, 1 << 31), (0, 0)).unwrap();
    assert_refused(Packed::rhs(vast), &["allocate"]);
    assert_refused(Packed::lhs(vast), &["allocate"]);
}

#[test]
fn a_clone_outlives_the_original() {
    let views = [MatRef::row_major(&[3.0f32], 1, 1).unwrap(); 2];
    let original = Packed::rhs(views[0]).unwrap();
    let (clone, mut c) = (original.clone(), [0.0]);
    drop(original);
    for a in &views {
        Gemm::new(a, &clone).beta(1.0).run(MatMut::row_major(&mut c, 1, 1).unwrap()).unwrap();
    }
    assert_eq!(c, [18.0]);
}

#[test]
fn no_shape_takes_more_than_twice_its_elements() {
    fn check<T: Packable>() {
        let (zero, sides) = ([T::default()], [1, 2, 3, 5, 9, 17, 25, 33, 65, 257]);
        for (k, n) in sides.into_iter().flat_map(|side| [(side, 2049), (2049, side)]) {
            let b = MatRef::strided(&zero, 0, (k, n), (0, 0)).unwrap();
            let (bytes, elements) = (Packed::rhs(b).unwrap().bytes(), k * n * size_of::<T>());
            assert!(bytes <= 2 * elements + 4096, "{bytes} for {k}×{n} of {}", type_name::<T>());
        }
    }
    check::<f32>();
    check::<f64>();
    check::<f16>();
    check::<i8>();
    check::<Complex<f32>>();
}

#[test]
fn one_side_may_be_of_any_length() {
    let matrix = |shape| MatRef::strided(&[0.0f32], 0, shape, (0, 0)).unwrap();
    let empty = Packed::rhs(matrix((0, usize::MAX))).unwrap();
    assert_eq!(empty.columns(1 << 62..usize::MAX).unwrap().cols(), usize::MAX - (1 << 62));
    assert_eq!(Packed::lhs(matrix((usize::MAX, 0))).unwrap().rows(), usize::MAX);
    for shape in [(1, 1 << 56), (1 << 56, 1), (1 << 56, 9)] {
        assert!(Packed::rhs(matrix(shape)).is_err());
    }
}
