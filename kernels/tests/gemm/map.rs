//! `.map` sees each finished element exactly once, on every path.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use kernels::{Gemm, MatMut, MatRef};

use crate::case::{Case, POOL, large_shapes, random_layouts, small_shape};
use crate::errors::assert_refused;
use crate::support::matrix::{Layout, Matrix};

#[test]
fn after_alpha_and_beta() {
    let rng = &mut Rng::with_seed(1);
    let small: Vec<_> = (0..150).map(|_| small_shape(rng)).collect();
    for shape in small.into_iter().chain(large_shapes()) {
        let layouts = random_layouts(rng, shape);
        let (case, calls) = (Case::<f32>::exact(rng, layouts), AtomicUsize::new(0));
        let gemm = Gemm::new(case.a.view(), case.b.view()).threads(rng.usize(1..=4));
        let (gemm, alpha, beta) = match (rng.u8(..4), rng.i8(0..3), rng.i8(0..3)) {
            (0, ..) => (gemm.accumulate(), 1, 1),
            (_, alpha, beta) => (gemm.alpha(alpha.into()).beta(beta.into()), alpha, beta),
        };
        let gemm = gemm.map(|sum: f32| {
            calls.fetch_add(1, Relaxed);
            3.0 * sum
        });
        let mut c = case.c.clone();
        POOL.install(|| gemm.run(c.view_mut())).unwrap();
        case.assert_product(&c, 3 * alpha, 3 * beta);
        assert_eq!(calls.into_inner(), shape.0 * shape.1, "{layouts:?}");
    }
}

#[test]
fn into_narrower_and_wider_types() {
    let rng = &mut Rng::with_seed(2);
    for shape in [(19, 37, 11), (1, 70, 50), (70, 1, 50), (3, 4, 0), (70, 67, 2111), (5, 3, 21_000)]
    {
        let layouts = random_layouts(rng, shape);
        let Case { a, b, c: mut sums } = Case::<f32>::exact(rng, layouts);
        let gemm = || Gemm::new(a.view(), b.view());
        gemm().run(sums.view_mut()).unwrap();
        let mut signs = Matrix::new(layouts[2], || false);
        let mut triples = Matrix::new(layouts[2], || [0.0; 3]);
        gemm().map(|sum: f32| sum > 0.0).run(signs.view_mut()).unwrap();
        gemm().map(|sum: f32| [f64::from(sum); 3]).run(triples.view_mut()).unwrap();
        sums.for_each(|at, sum| assert_eq!((signs[at], triples[at]), (sum > 0.0, [sum.into(); 3])));
    }
}

#[test]
fn beta_needs_a_c_that_it_can_read() {
    let (one, mut c) = (MatRef::row_major(&[1.0f32], 1, 1).unwrap(), [7u8]);
    let gemm = Gemm::new(one, one).beta(1.0).map(|sum: f32| sum as u8);
    assert_refused(gemm.run(MatMut::row_major(&mut c, 1, 1).unwrap()), &["beta", "u8", "f32"]);
    assert_eq!(c, [7]);
}

#[test]
fn a_closure_may_multiply_or_panic() {
    let case = Case::<f32>::exact(&mut Rng::with_seed(3), [Layout::row_major(40, 40); 3]);
    let gemm = || Gemm::new(case.a.view(), case.b.view()).split(2, 2);
    let mut c = case.c.clone();
    let failing = gemm().map(|_: f32| -> f32 { panic!("on purpose") });
    let outcome = catch_unwind(AssertUnwindSafe(|| POOL.install(|| failing.run(c.view_mut()))));
    assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"on purpose"));

    let doubling = gemm().map(|sum: f32| {
        let (sum, mut twice) = ([sum], [0.0f32; 4]);
        let repeated = |value| MatRef::strided(value, 0, (2, 2), (0, 0)).unwrap();
        let inner = Gemm::new(repeated(&sum), repeated(&[1.0f32]));
        inner.run(MatMut::row_major(&mut twice, 2, 2).unwrap()).unwrap();
        twice[3]
    });
    POOL.install(|| doubling.run(c.view_mut())).unwrap();
    case.assert_product(&c, 2, 0);
}

#[test]
fn large_results_are_not_staged_on_the_stack_in_bulk() {
    type Large = [u8; 8 << 10];
    let map = || {
        let (ones, mut c) =
            (MatRef::strided(&[1.0f32], 0, (2, 2), (0, 0)).unwrap(), vec![[0; _]; 7]);
        let scattered = MatMut::<Large>::strided(&mut c, 0, (2, 2), (2, 4)).unwrap();
        Gemm::new(ones, ones).map(|sum: f32| [sum as u8; _]).run(scattered).unwrap();
        c.iter().map(|large| large[99]).collect::<Vec<_>>()
    };
    let on_a_small_stack = std::thread::Builder::new().stack_size(256 << 10).spawn(map).unwrap();
    assert_eq!(on_a_small_stack.join().unwrap(), [2, 0, 2, 0, 2, 0, 2]);
}
