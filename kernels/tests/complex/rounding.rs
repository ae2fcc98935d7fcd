//! The bits of inexact results: what they may depend on, and what not.

use fastrand::Rng;
use kernels::{Complex, Gemm, Packed};

use crate::support::matrix::{Layout, Matrix, fold};

type C32 = Complex<f32>;

fn random(rng: &mut Rng, layout: Layout) -> Matrix<C32> {
    Matrix::new(layout, || C32::new(rng.f32() - 0.5, rng.f32() - 0.5))
}

#[test]
fn a_reproducible_product_is_four_plain_folds() {
    let mut rng = Rng::with_seed(4);
    for (turn, [m, n, k]) in
        [[1, 9, 70], [21, 1, 70], [13, 19, 31]].repeat(6).into_iter().enumerate()
    {
        let layouts =
            [(m, k), (k, n), (m, n)].map(|(rows, cols)| Layout::random(&mut rng, rows, cols));
        let [a, b, mut c] = layouts.map(|layout| random(&mut rng, layout));
        let expected = c.mapped(|at, _| {
            let [rr, ii, ri, ir] = fold((&a, &b), at, [0.0; 4], |[rr, ii, ri, ir], a, b| {
                [
                    a.re.mul_add(b.re, rr),
                    a.im.mul_add(b.im, ii),
                    a.re.mul_add(b.im, ri),
                    a.im.mul_add(b.re, ir),
                ]
            });
            C32::new(rr + ii, ri - ir)
        });
        let packed = Packed::rhs(b.view()).unwrap();
        let gemm = if turn % 2 == 0 {
            Gemm::new(a.view(), b.view())
        } else {
            Gemm::new(a.view(), &packed)
        };
        gemm.conj_a().reproducible().run(c.view_mut()).unwrap();
        assert_eq!(c, expected);
    }
}

#[test]
fn large_products_do_not_depend_on_the_threads() {
    let mut rng = Rng::with_seed(5);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    for (orders, [m, n, k]) in
        [[200, 190, 210], [300, 1, 1500], [2, 3, 40_000]].repeat(2).into_iter().enumerate()
    {
        let layouts =
            [Layout::both(m, k)[orders % 2], Layout::col_major(k, n), Layout::col_major(m, n)];
        let [a, b, c] = layouts.map(|layout| random(&mut rng, layout));
        let on = |threads| {
            let mut c = c.clone();
            let gemm = Gemm::new(a.view(), b.view()).beta(C32::new(0.5, (orders / 3) as f32));
            pool.install(|| gemm.threads(threads).run(c.view_mut())).unwrap();
            c
        };
        assert!(on(1) == on(5), "{m}×{n}×{k}");
    }
}
