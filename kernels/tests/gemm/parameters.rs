//! Kernels whose parameters are given at run time, and copies of a product.

use kernels::{Gemm, MatMut, MatRef, Packed, Table, epilogues, microkernel};

#[microkernel]
fn minkowski(acc: f32, a: f32, b: f32, p: f32) -> f32 {
    acc + (a - b).abs().powf(p)
}

#[microkernel]
fn weighted(acc: i64, a: u8, b: i16, weight: i64, offset: i16) -> i64 {
    acc + weight * i64::from(a) * i64::from(b + offset)
}

const TRIPLED: Table<u8, i16, i64> = weighted::with(3, 0);

#[test]
fn every_variant_takes_them() {
    minkowski::TABLE.verify().unwrap();
    minkowski::with(3.0).verify().unwrap();
    weighted::TABLE.verify().unwrap();
    TRIPLED.verify().unwrap();
}

#[test]
fn every_path_passes_them_on() {
    for [m, n, k] in [[1, 1, 1], [4, 4, 4], [1, 70, 300], [70, 1, 300], [67, 45, 130], [3, 2, 9000]]
    {
        let a = Vec::from_iter((0..m * k).map(|at| (at * 7) as u8));
        let b = Vec::from_iter((0..k * n).map(|at| (at % 101) as i16));
        let (a, b) = (MatRef::row_major(&a, m, k).unwrap(), MatRef::col_major(&b, k, n).unwrap());
        let packed = Packed::rhs_for(&TRIPLED, b).unwrap();
        for (weight, offset) in [(1 << 33, -50), (-2, 7)] {
            let table = weighted::with(weight, offset);
            let fold = |at| {
                (0..k).fold(0, |acc, p| {
                    weighted(
                        acc,
                        *a.get(at / n, p).unwrap(),
                        *b.get(p, at % n).unwrap(),
                        weight,
                        offset,
                    )
                })
            };
            let expected = Vec::from_iter((0..m * n).map(fold));
            for product in
                [Gemm::new(a, b), Gemm::new(a, &packed), Gemm::new(a, b).reproducible().split(2, 2)]
            {
                let mut c = vec![0; m * n];
                product.kernel(&table).run(MatMut::row_major(&mut c, m, n).unwrap()).unwrap();
                assert!(c == expected, "{m}×{n}×{k}");
            }
        }
    }
}

#[test]
fn a_product_can_be_printed_and_run_again() {
    let (a, b) = (
        MatRef::row_major(&[3.0, 4.0], 1, 2).unwrap(),
        MatRef::row_major(&[0.0; 2], 2, 1).unwrap(),
    );
    let table = minkowski::with(2.0);
    let product = Gemm::new(a, b)
        .kernel(&table)
        .alpha(4.0)
        .epilogue(epilogues::bias::with(&[21.0]))
        .map(f32::sqrt);
    let text = format!("{product:?}");
    for part in ["a: (1, 2)", "alpha: Some(4.0)", "minkowski", "bias"] {
        assert!(text.contains(part), "{text}");
    }
    for product in [product.clone(), product] {
        let mut c = [0.0];
        product.run(MatMut::row_major(&mut c, 1, 1).unwrap()).unwrap();
        assert_eq!(c, [11.0]);
    }
}
