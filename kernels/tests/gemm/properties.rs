//! The stock products, over seeded random shapes, strides, factors and thread counts.

use fastrand::Rng;
use kernels::stock::sgemm;
use kernels::{Gemm, Packed};

use crate::case::{Case, Float, POOL, dense_layouts, large_shapes, random_layouts, small_shape};
use crate::support::matrix::{Layout, Matrix, fold};

fn check_with_random_options<T: Float>(rng: &mut Rng, layouts: [Layout; 3]) {
    let case = Case::<T>::exact(rng, layouts);
    let gemm = Gemm::new(case.a.view(), case.b.view()).threads(rng.usize(1..=8));
    let (gemm, alpha, beta) = match (rng.u8(..4), rng.i8(-2..=3), rng.i8(-2..=3)) {
        (0, ..) => (gemm, 1, 0),
        (1, ..) => (gemm.accumulate(), 1, 1),
        (_, alpha, beta) => (gemm.alpha(T::from(alpha)).beta(T::from(beta)), alpha, beta),
    };
    let mut c = case.c.clone();
    POOL.install(|| gemm.run(c.view_mut())).unwrap();
    case.assert_product(&c, alpha, beta);
}

fn small_products<T: Float>() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..600 {
        let shape = small_shape(rng);
        let mut layouts = random_layouts(rng, shape);
        // An operand may repeat a row or a column.
        match rng.u8(..20) {
            operand @ 0..2 => layouts[usize::from(operand)].strides.0 = 0,
            operand @ 2..4 => layouts[usize::from(operand - 2)].strides.1 = 0,
            _ => {}
        }
        check_with_random_options::<T>(rng, layouts);
    }
}

#[test]
fn small_products_are_exact() {
    small_products::<f32>();
    small_products::<f64>();
}

/// These have tiles and dot products of their own, which the driver must choose as the path for small products does.
#[test]
fn thin_products_are_exact_and_a_map_changes_no_sum() {
    let rng = &mut Rng::with_seed(3);
    for case in 0..300 {
        let mut sides = [rng.usize(1..=2), rng.usize(1..=[3, 7, 120][case % 3])];
        rng.shuffle(&mut sides);
        let shape = (sides[0], sides[1], rng.usize(1..400));
        let layouts = random_layouts(rng, shape);
        check_with_random_options::<f64>(rng, layouts);

        let Case { a, b, c } = Case::<f32>::inexact(rng, layouts);
        let ([mut plain, mut mapped], gemm) = ([c.clone(), c], Gemm::new(a.view(), b.view()));
        gemm.clone().run(plain.view_mut()).unwrap();
        gemm.map(|sum| sum).run(mapped.view_mut()).unwrap();
        assert_eq!(plain.data, mapped.data, "{layouts:?}");
    }
}

#[test]
fn large_products_are_exact() {
    let rng = &mut Rng::with_seed(2);
    for (index, shape) in large_shapes().into_iter().enumerate() {
        // A column-major C is the transposed product, so each type takes half of the layouts.
        let strided = [(); 2].map(|()| random_layouts(rng, shape));
        for (at, layouts) in
            dense_layouts(shape).skip(index % 2 * 4).take(4).chain(strided).enumerate()
        {
            match (index / 2 + at) % 2 {
                0 => check_with_random_options::<f32>(rng, layouts),
                _ => check_with_random_options::<f64>(rng, layouts),
            }
        }
    }
}

#[test]
fn the_bits_depend_on_neither_thread_count_nor_split() {
    let rng = &mut Rng::with_seed(3);
    for shape in large_shapes() {
        for layouts in dense_layouts(shape).skip(rng.usize(..4)).step_by(5) {
            let case = Case::<f32>::inexact(rng, layouts);
            let gemm = || Gemm::new(case.a.view(), case.b.view()).alpha(0.3).beta(0.7);
            let [alone, others @ ..] =
                [gemm().threads(1), gemm().threads(2), gemm().threads(7), gemm().split(3, 2)].map(
                    |gemm| {
                        let mut c = case.c.clone();
                        POOL.install(|| gemm.run(c.view_mut())).unwrap();
                        c
                    },
                );
            assert!(others.iter().all(|other| *other == alone), "{layouts:?}");
        }
    }
}

#[test]
fn the_bits_do_not_depend_on_alignment() {
    let rng = &mut Rng::with_seed(4);
    for shape in [(1, 70, 333), (70, 1, 333), (3, 90, 200), (40, 50, 60)] {
        for layouts in dense_layouts(shape) {
            let case = Case::<f32>::inexact(rng, layouts);
            let [aligned, others @ ..] = [0, 1, 6].map(|by| {
                let shift = |matrix: &Matrix<f32>| [&vec![0.0; by], &matrix.data[..]].concat();
                let [a, b, mut c] = [&case.a, &case.b, &case.c].map(shift);
                let gemm = Gemm::new(layouts[0].view(&a[by..]), layouts[1].view(&b[by..]));
                gemm.run(layouts[2].view_mut(&mut c[by..])).unwrap();
                c.split_off(by)
            });
            assert!(others.iter().all(|other| *other == aligned), "{layouts:?}");
        }
    }
}

#[test]
fn any_split_is_right() {
    let rng = &mut Rng::with_seed(5);
    for shape in [(5, 3, 40), (150, 130, 90), (1, 900, 300)] {
        for (rows, cols) in [(1, 1), (1, 8), (8, 1), (2, 3), (64, 64), (usize::MAX, usize::MAX)] {
            let layouts = random_layouts(rng, shape);
            let case = Case::<f64>::exact(rng, layouts);
            let mut c = case.c.clone();
            let gemm = Gemm::new(case.a.view(), case.b.view()).beta(2.0).split(rows, cols);
            POOL.install(|| gemm.run(c.view_mut())).unwrap();
            case.assert_product(&c, 1, 2);
        }
    }
}

#[test]
fn threads_share_a_shallow_product_whose_vectors_are_transposed() {
    let (rng, (m, n, k)) = (&mut Rng::with_seed(7), (9, 9000, 31));
    let layouts = [Layout::row_major(m, k), Layout::col_major(k, n), Layout::row_major(m, n)];
    let case = Case::<f64>::exact(rng, layouts);
    for (rows, cols) in [(2, 1), (2, 7)] {
        let mut c = case.c.clone();
        // It keeps the product from being taken by dot products.
        let gemm = Gemm::new(case.a.view(), case.b.view()).accumulate().split(rows, cols);
        POOL.install(|| gemm.run(c.view_mut())).unwrap();
        case.assert_product(&c, 1, 1);
    }
}

/// The plain left fold is the same on every ISA, and for a row whatever the rows around it.
#[test]
fn reproducible_products_are_the_left_fold_of_mul_add() {
    let rng = &mut Rng::with_seed(6);
    let small: Vec<_> = (0..40).map(|_| small_shape(rng)).collect();
    for shape in small.into_iter().chain([(1, 9, 700), (9, 1, 700), (2, 3, 21_000)]) {
        for layouts in dense_layouts(shape).skip(rng.usize(..3)).step_by(3) {
            let Case { a, b, mut c } = Case::<f32>::inexact(rng, layouts);
            let expected = c.mapped(|at, _| fold((&a, &b), at, 0.0, sgemm));
            let weights = Packed::rhs(b.view()).unwrap();
            for gemm in [Gemm::new(a.view(), b.view()), Gemm::new(a.view(), &weights)] {
                POOL.install(|| gemm.reproducible().run(c.view_mut())).unwrap();
                assert!(c == expected, "{layouts:?}");
                c.data.fill(f32::NAN);
            }
        }
    }
}
