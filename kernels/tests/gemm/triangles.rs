//! `.lower()` and `.upper()`, against the whole product.

use std::fmt::Debug;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use kernels::{Complex, Error, Gemm, MatMut, Packed};

use crate::folds::min_plus;
use crate::support::matrix::{Layout, Matrix};

/// Small integers, whose sums are exact in any order.
fn integers(layout: Layout, rng: &mut Rng) -> Matrix<f32> {
    Matrix::periodic(layout, || rng.i8(-3..=3).into())
}

/// `run` gives the whole product for `None`, and otherwise the lower triangle or the upper one.
#[track_caller]
fn assert_triangles<T: Copy + PartialEq + Debug>(
    old: &Matrix<T>,
    run: impl Fn(Option<bool>, MatMut<T>) -> Result<(), Error>,
) {
    let result = |triangle| {
        let mut c = old.clone();
        run(triangle, c.view_mut()).unwrap();
        c
    };
    let whole = result(None);
    for is_lower in [false, true] {
        let expected = old
            .mapped(|(i, j), old| if i == j || (i > j) == is_lower { whole[(i, j)] } else { old });
        assert!(result(Some(is_lower)) == expected, "lower: {is_lower}, into {:?}", old.layout);
    }
}

fn only<A, B, Acc, K, E>(
    product: Gemm<A, B, Acc, K, E>,
    is_lower: Option<bool>,
) -> Gemm<A, B, Acc, K, E> {
    match is_lower {
        Some(true) => product.upper().lower(),
        Some(false) => product.upper(),
        None => product,
    }
}

#[test]
fn a_triangle_is_that_of_the_whole_product_and_the_rest_is_untouched() {
    let mut rng = Rng::with_seed(1);
    let large =
        [[300, 300, 40], [70, 70, 1100], [600, 130, 9], [3, 500, 70], [9, 9, 20_000], [40, 40, 0]];
    let small: Vec<_> = (0..40).map(|_| [(); 3].map(|()| rng.usize(1..70))).collect();
    for (case, [m, n, k]) in large.into_iter().chain(small).enumerate() {
        let [a, b, old] = [(m, k), (k, n), (m, n)]
            .map(|(rows, cols)| integers(Layout::random(&mut rng, rows, cols), &mut rng));
        let (packed, (a, b)) = (Packed::rhs(b.view()).unwrap(), (a.view(), b.view()));
        assert_triangles(&old, |triangle, c| only(Gemm::new(a, b), triangle).run(c));
        assert_triangles(&old, |triangle, c| match case % 5 {
            0 => only(Gemm::new(a, b), triangle).alpha(2.0).beta(-1.0).run(c),
            1 => only(Gemm::new(a, &packed), triangle).accumulate().run(c),
            2 => only(Gemm::new(a, b), triangle).kernel(min_plus::TABLE).split(2, 3).run(c),
            3 => only(Gemm::new(a, b), triangle).alpha(0.0).beta(3.0).run(c),
            _ => only(Gemm::new(a, b), triangle).beta(1.0).map(|sum: f32| sum.max(0.0)).run(c),
        });
    }
}

/// Here the kernels store to C themselves, and keep their sums in it between passes over k.
#[test]
fn tiles_on_the_diagonal_keep_to_the_triangle_in_every_pass() {
    let mut rng = Rng::with_seed(5);
    for ([m, n, k], layout) in [[200, 170, 30], [150, 150, 2500]]
        .into_iter()
        .flat_map(|size| Layout::both(size[0], size[1]).map(|it| (size, it)))
    {
        let [a, b] =
            [(m, k), (k, n)].map(|(rows, cols)| integers(Layout::row_major(rows, cols), &mut rng));
        let (old, product) = (integers(layout, &mut rng), Gemm::new(a.view(), b.view()));
        assert_triangles(&old, |triangle, c| only(product.clone(), triangle).alpha(2.0).run(c));
        assert_triangles(&old, |triangle, c| only(product.clone(), triangle).beta(3.0).run(c));
        assert_triangles(&old, |triangle, c| only(product.clone(), triangle).accumulate().run(c));
        assert_triangles(&old, |triangle, c| only(product.clone(), triangle).map(f32::abs).run(c));
    }
}

#[test]
fn threads_share_a_large_triangle() {
    let (mut rng, pool) =
        (Rng::with_seed(2), rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap());
    for layout in Layout::both(600, 700) {
        let (x, old) =
            (integers(layout, &mut rng), integers(Layout::row_major(700, 700), &mut rng));
        pool.install(|| {
            assert_triangles(&old, |triangle, c| {
                only(Gemm::new(x.view().t(), x.view()), triangle).run(c)
            })
        });
    }
}

#[test]
fn complex_products_have_triangles_too() {
    let mut rng = Rng::with_seed(3);
    for [m, n, k] in [[1, 1, 1], [5, 9, 3], [70, 70, 20], [200, 90, 7], [8, 8, 0]] {
        let [a, b, old] = [(m, k), (k, n), (m, n)].map(|(rows, cols)| {
            Matrix::new(Layout::random(&mut rng, rows, cols), || {
                Complex::<f64>::new(rng.i8(..).into(), rng.i8(..).into())
            })
        });
        assert_triangles(&old, |triangle, c| {
            only(Gemm::new(a.view(), b.view()), triangle).conj_b().beta(2.0.into()).run(c)
        });
    }
}

#[test]
fn an_epilogue_sees_each_element_of_the_triangle_once() {
    let (x, calls) =
        (integers(Layout::row_major(150, 8), &mut Rng::with_seed(4)), AtomicUsize::new(0));
    let mut c = Matrix::new(Layout::row_major(150, 150), || 0);
    let product = Gemm::new(x.view(), x.view().t()).lower();
    product.map(|_| calls.fetch_add(1, Ordering::Relaxed)).run(c.view_mut()).unwrap();
    assert_eq!(calls.into_inner(), 150 * 151 / 2);
}
