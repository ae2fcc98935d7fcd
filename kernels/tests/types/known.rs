//! Inputs on which other libraries have gone wrong, each with its answer.

use kernels::stock::hgemm;
use kernels::{Gemm, MatMut, MatRef, Packed, Product, bf16, f16};

/// Every element of the product of two constant matrices is `expected`, on each path.
fn assert_constant<A, B>(a: A, b: B, k: usize, expected: i32)
where
    A: Product<B, Acc = i32>,
{
    for (m, n) in [(1, 1), (1, 70), (70, 1), (7, 70)] {
        let (lhs, rhs) = (vec![a; m * k], vec![b; k * n]);
        let lhs = MatRef::row_major(&lhs, m, k).unwrap();
        let layouts = [MatRef::row_major(&rhs, k, n), MatRef::col_major(&rhs, k, n)];
        let [by_rows, by_cols] = layouts.map(Result::unwrap);
        let packed = Packed::rhs(by_rows).unwrap();
        for product in [Gemm::new(lhs, by_rows), Gemm::new(lhs, by_cols), Gemm::new(lhs, &packed)] {
            let mut c = vec![0i32; m * n];
            product.run(MatMut::row_major(&mut c, m, n).unwrap()).unwrap();
            assert_eq!(c, vec![expected; m * n], "{a:?} by {b:?}, {m}×{n}×{k}");
        }
    }
}

#[test]
fn integer_products_never_saturate() {
    assert_constant(255u8, 127i8, 2, 64770);
    assert_constant(255u8, -128i8, 64, -2_088_960);
    assert_constant(-128i8, 255u8, 64, -2_088_960);
    assert_constant(-128i8, -128i8, 67, 1_097_728);
    assert_constant(127i8, -128i8, 4, -65024);
    assert_constant(i16::MAX, i16::MAX, 2, 2_147_352_578);
}

#[test]
fn integer_sums_wrap() {
    assert_constant(i16::MIN, i16::MIN, 2, i32::MIN);
    assert_constant(i16::MIN, i16::MIN, 5, 1 << 30);
}

#[test]
fn a_half_output_is_rounded_once() {
    const K: usize = 9216;
    let mut line = vec![bf16::ZERO; K];
    (1..=8).for_each(|j| line[1024 * j] = bf16::ONE);
    line[0] = bf16::from_f32(256.0);
    for (m, n) in [(1, 1), (3, 20)] {
        let (a, b) = (MatRef::strided(&line, 0, (m, K), (0, 1)).unwrap(), vec![bf16::ONE; K * n]);
        let mut c = vec![bf16::NAN; m * n];
        let product = Gemm::new(a, MatRef::row_major(&b, K, n).unwrap());
        product.run(MatMut::row_major(&mut c, m, n).unwrap()).unwrap();
        assert_eq!(c, vec![bf16::from_f32(264.0); m * n]);
    }
}

#[test]
fn halves_keep_their_extremes() {
    let b = [f16::MAX, f16::MIN_POSITIVE_SUBNORMAL, f16::NEG_INFINITY, f16::NAN];
    let mut c = [0.0f32; 4];
    Gemm::new(MatRef::row_major(&[f16::MAX], 1, 1).unwrap(), MatRef::row_major(&b, 1, 4).unwrap())
        .run(MatMut::row_major(&mut c, 1, 4).unwrap())
        .unwrap();
    assert_eq!(c[..3], [65504.0 * 65504.0, 65504.0 / 16_777_216.0, f32::NEG_INFINITY]);
    assert!(c[3].is_nan());
}

#[test]
fn native_sums_are_rounded_at_each_step() {
    let a = [2048.0, 1.0, 1.0].map(f16::from_f32);
    let a = MatRef::row_major(&a, 1, 3).unwrap();
    let (b, mut c) = (MatRef::row_major(&[f16::ONE; 3], 3, 1).unwrap(), [f16::NAN]);
    Gemm::new(a, b).run(MatMut::row_major(&mut c, 1, 1).unwrap()).unwrap();
    assert_eq!(c[0].to_f32(), 2050.0);
    Gemm::new(a, b).kernel(hgemm::TABLE).run(MatMut::row_major(&mut c, 1, 1).unwrap()).unwrap();
    assert_eq!(c[0].to_f32(), 2048.0);
}

/// A model's weights meet activations of either type, whatever order the CPU wants them in.
#[test]
fn packed_bf16_serves_both_of_its_products() {
    let (k, n) = (37, 70);
    let weights: Vec<_> = (0..k * n).map(|at| bf16::from_f32((at % 5) as f32)).collect();
    let packed = Packed::rhs(MatRef::row_major(&weights, k, n).unwrap()).unwrap();
    let sum = |j: usize| (0..k).map(|p| weights[p * n + j].to_f32()).sum();
    let expected: Vec<f32> = (0..n).map(sum).collect();
    let (mut from_halves, mut from_singles) = (vec![0.0f32; n], vec![0.0f32; n]);
    Gemm::new(MatRef::row_major(&[bf16::ONE; 37], 1, k).unwrap(), &packed)
        .run(MatMut::row_major(&mut from_halves, 1, n).unwrap())
        .unwrap();
    Gemm::new(MatRef::row_major(&[1.0f32; 37], 1, k).unwrap(), &packed)
        .run(MatMut::row_major(&mut from_singles, 1, n).unwrap())
        .unwrap();
    assert_eq!([from_halves, from_singles], [expected.clone(), expected]);
}
