//! What products allocate, and what they keep. Each test has a process to itself.

use std::sync::Barrier;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use fastrand::Rng;
use kernels::{Gemm, MatMut, MatRef, pool};

use crate::case::{Case, Shape, dense_layouts, large_shapes, random_layouts};
use crate::counting::{ALLOCATIONS, HELD};
use crate::support::child::isolated;

/// What may stay allocated besides the pool: its own list, and the test's threads.
const SLACK: usize = 256 << 10;

/// A product that takes scratch however small it is, since a closure gives it another type.
fn multiply_ones((m, n, k): Shape) {
    let ones = |shape| MatRef::strided(&[1.0f32], 0, shape, (0, 0)).unwrap();
    let mut c = vec![0.0; m * n];
    let view = MatMut::row_major(&mut c, m, n).unwrap();
    Gemm::new(ones((m, k)), ones((k, n))).map(f64::from).threads(1).run(view).unwrap();
    assert_eq!([c[0], c[m * n - 1]], [k as f64; 2]);
}

fn assert_bounded_and_releasable(work: impl FnOnce()) {
    let before = HELD.load(Relaxed);
    work();
    let bound = (16 << 20) * thread::available_parallelism().unwrap().get();
    assert!((1..=bound).contains(&pool::idle_bytes()), "{} are idle", pool::idle_bytes());
    pool::release();
    assert!(HELD.load(Relaxed) < before + SLACK, "{before} grew to {HELD:?}");
}

#[test]
fn a_warm_call_allocates_nothing() {
    isolated(&[], || {
        let rng = &mut Rng::with_seed(1);
        for shape in large_shapes().into_iter().chain([(4, 4, 4), (30, 30, 30)]) {
            for layouts in dense_layouts(shape).step_by(3).chain([random_layouts(rng, shape)]) {
                let Case { a, b, mut c } = Case::filled(layouts, || 1.0f32);
                let [_, warm] = [(); 2].map(|()| {
                    let before = ALLOCATIONS.get();
                    Gemm::new(a.view(), b.view()).beta(0.5).threads(1).run(c.view_mut()).unwrap();
                    ALLOCATIONS.get() - before
                });
                assert_eq!(warm, 0, "{layouts:?}");
            }
        }
    });
}

#[test]
fn five_thousand_shapes() {
    let shapes = (0..5000).map(|index| (index % 17 + 1, index % 61 + 1, index / 100 + 1));
    isolated(&[], || assert_bounded_and_releasable(|| shapes.for_each(multiply_ones)));
}

#[test]
fn a_thousand_short_lived_threads() {
    let in_a_thread = |_| thread::spawn(|| multiply_ones((20, 30, 20))).join().unwrap();
    isolated(&[], || assert_bounded_and_releasable(|| (0..1000).for_each(in_a_thread)));
}

#[test]
fn two_hundred_callers_at_once() {
    const CALLERS: usize = 200;
    let all = Barrier::new(CALLERS);
    let call = || {
        all.wait();
        multiply_ones((40, 200, 300));
    };
    let crowd = || {
        thread::scope(|scope| [(); CALLERS].map(|()| scope.spawn(call)).map(|t| t.join().unwrap()));
    };
    isolated(&[], || assert_bounded_and_releasable(crowd));
}
