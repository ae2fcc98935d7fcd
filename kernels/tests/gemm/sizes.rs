//! Products that are large for a counter, or for a stack.

use std::thread;

use fastrand::Rng;
use kernels::{Complex, Gemm, MatMut, MatRef, Packed, Product, bf16, f16};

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

fn on_a_small_stack<T: Send>(call: impl FnOnce() -> T + Send) -> T {
    let small = thread::Builder::new().stack_size(64 << 10);
    thread::scope(|scope| small.spawn_scoped(scope, call).unwrap().join().unwrap())
}

#[test]
fn a_small_stack_is_enough() {
    let case = Case::<f64>::exact(&mut Rng::with_seed(1), [Layout::row_major(300, 300); 3]);
    for threads in [1, 2] {
        let mut c = case.c.clone();
        let product = || Gemm::new(case.a.view(), case.b.view()).threads(threads).run(c.view_mut());
        on_a_small_stack(product).unwrap();
        case.assert_product(&c, 1, 0);
    }
}

/// Multiplies ones by each method. Its bound is all that generic code needs, packing included.
fn ones_on_a_small_stack<A: Product<B>, B>(a: A, b: B, count: fn(i16) -> A::Acc) {
    for (m, n, k) in [(8, 8, 8), (33, 33, 33), (70, 70, 70), (40, 1, 200), (3, 130, 900)] {
        let (a, b) = (vec![a; m * k], vec![b; k * n]);
        let a = MatRef::row_major(&a, m, k).unwrap();
        for b in [MatRef::row_major(&b, k, n).unwrap(), MatRef::col_major(&b, k, n).unwrap()] {
            let mut c = vec![A::Acc::default(); 2 * m * n];
            on_a_small_stack(|| {
                let (weights, one) = (Packed::rhs(b)?, count(1));
                let mut c = MatMut::strided(&mut c, 0, (m, n), (2 * n as isize, 1))?;
                Gemm::new(a, b).threads(1).run(&mut c)?;
                Gemm::new(a, &weights).beta(one).threads(1).run(&mut c)?;
                Gemm::new(a, b).beta(one).map(|sum| sum).threads(1).run(c)
            })
            .unwrap();
            let thrice = count(3 * k as i16);
            assert!(c.chunks(2 * n).all(|row| row[..n] == vec![thrice; n]), "{m}×{n}×{k}");
        }
    }
}

#[test]
fn a_small_stack_is_enough_for_every_type_and_method() {
    ones_on_a_small_stack(1.0f32, 1.0f32, f32::from);
    ones_on_a_small_stack(1.0f64, 1.0f64, f64::from);
    ones_on_a_small_stack(f16::ONE, f16::ONE, f32::from);
    ones_on_a_small_stack(1.0f32, bf16::ONE, f32::from);
    ones_on_a_small_stack(1u8, 1i8, i32::from);
    ones_on_a_small_stack(1i16, 1i16, i32::from);
    ones_on_a_small_stack(Complex::<f32>::ONE, Complex::ONE, |count| f32::from(count).into());
    ones_on_a_small_stack(Complex::<f64>::ONE, Complex::ONE, |count| f64::from(count).into());
}

#[test]
fn calls_in_one_function_share_a_small_stack() {
    let a = MatRef::row_major(&[3u8; 64], 8, 8).unwrap();
    let (b, mut c) = (MatRef::row_major(&[3i8; 64], 8, 8).unwrap(), [0; 64]);
    on_a_small_stack(|| {
        let mut c = MatMut::row_major(&mut c, 8, 8)?;
        Gemm::new(a, b).zero_points(1, 2).run(&mut c)?;
        Gemm::new(a, b).zero_points(1, 2).accumulate().run(&mut c)?;
        Gemm::new(a, b).zero_points(1, 2).accumulate().run(&mut c)?;
        Gemm::new(a, b).zero_points(1, 2).accumulate().run(&mut c)
    })
    .unwrap();
    assert_eq!(c, [4 * 16; 64]);
}
