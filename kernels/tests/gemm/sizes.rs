//! Products that are large for a counter, or for a stack.

use std::thread;

use fastrand::Rng;
use kernels::{Gemm, MatMut, MatRef};

use crate::case::Case;
use crate::support::matrix::Layout;

#[test]
fn more_rows_than_a_float_can_count() {
    const M: usize = (1 << 23) + 1;
    let (mut a, mut c) = (vec![0.0f32; 4 * M], vec![-1.0f32; M]);
    let marked = [0, M / 2, M - 2, M - 1];
    marked.iter().for_each(|&row| a[4 * row..][..4].fill(1.0));
    let b = MatRef::row_major(&[1.0f32, 2.0, 3.0, 4.0], 4, 1).unwrap();
    let gemm = Gemm::new(MatRef::row_major(&a, M, 4).unwrap(), b);
    gemm.run(MatMut::row_major(&mut c, M, 1).unwrap()).unwrap();
    assert_eq!(marked.map(|row| std::mem::take(&mut c[row])), [10.0; 4]);
    assert!(c.iter().all(|&sum| sum == 0.0));
}

#[test]
fn a_small_stack_is_enough() {
    let case = Case::<f64>::exact(&mut Rng::with_seed(1), [Layout::row_major(300, 300); 3]);
    for threads in [1, 2] {
        let mut c = case.c.clone();
        let product = || Gemm::new(case.a.view(), case.b.view()).threads(threads).run(c.view_mut());
        let small = thread::Builder::new().stack_size(64 << 10);
        thread::scope(|scope| small.spawn_scoped(scope, product).unwrap().join().unwrap()).unwrap();
        case.assert_product(&c, 1, 0);
    }
}
