//! Parts of a packed operand, and the way back to a matrix.

use kernels::{Complex, Gemm, MatMut, MatRef, Packed, Product, bf16, stock};

fn product<A: Product<B>, B>(gemm: Gemm<A, B, A::Acc>, m: usize, n: usize) -> Vec<A::Acc> {
    let mut c = vec![A::Acc::default(); m * n];
    gemm.run(MatMut::row_major(&mut c, m, n).unwrap()).unwrap();
    c
}

/// The elements are small integers, so every product is exact.
fn check<T: Product>(of: fn(i8) -> T) {
    let (rows, cols) = (37, 200);
    let elements = Vec::from_iter((0..cols * cols).map(|at| of((at * at % 11) as i8 - 5)));
    let matrix = MatRef::row_major(&elements, rows, cols).unwrap();
    let (rhs, lhs) = (Packed::rhs(matrix).unwrap(), Packed::lhs(matrix.t()).unwrap());
    let whole_columns = [(0, 200), (0, 3), (192, 8), (64, 70), (48, 1), (5, 100), (200, 0)]
        .map(|(first, count)| ((0, first), (rows, count)));
    for (origin, shape @ (k, n)) in
        whole_columns.into_iter().chain([((3, 64), (30, 65)), ((37, 1), (0, 5))])
    {
        let part = matrix.block(origin, shape).unwrap();
        let (b, a) =
            (rhs.block(origin, shape).unwrap(), lhs.block((origin.1, origin.0), (n, k)).unwrap());
        for m in [1, 19] {
            let x = MatRef::row_major(&elements, m, k).unwrap();
            assert_eq!(
                product(Gemm::new(x, &b), m, n),
                product(Gemm::new(x, part), m, n),
                "{origin:?} {shape:?}"
            );
            assert_eq!(
                product(Gemm::new(&a, x.t()), n, m),
                product(Gemm::new(part.t(), x.t()), n, m)
            );
        }
        let expected = Vec::from_iter((0..k * n).map(|at| *part.get(at / n, at % n).unwrap()));
        let mut found = [(); 2].map(|()| vec![T::default(); k * n]);
        b.unpack(MatMut::row_major(&mut found[0], k, n).unwrap()).unwrap();
        a.unpack(MatMut::col_major(&mut found[1], n, k).unwrap()).unwrap();
        assert_eq!(found, [expected.clone(), expected], "{origin:?} {shape:?}");
    }
}

#[test]
fn a_block_multiplies_and_unpacks_as_that_of_the_matrix() {
    check(f32::from);
    check(|x| x);
    check(bf16::from);
    check(|x| Complex::new(f64::from(x), f64::from(1 - x)));
}

#[test]
fn columns_from_a_tile_s_edge_are_not_copied() {
    let packed = Packed::rhs(MatRef::strided(&[1.0f32], 0, (100, 1000), (0, 0)).unwrap()).unwrap();
    let edge = stock::sgemm::TABLE.selected().mr();
    assert_eq!(packed.columns(edge..edge + 5).unwrap().bytes(), packed.bytes());
    assert!(packed.columns(1..6).unwrap().bytes() < packed.bytes() / 10);
}

#[test]
fn what_lies_outside_is_refused() {
    let packed = Packed::rhs(MatRef::row_major(&[1.0f32; 6], 2, 3).unwrap()).unwrap();
    assert_eq!(
        packed.columns(2..4).unwrap_err().to_string(),
        "a 2×2 block at (0, 2) does not fit a 2×3 matrix"
    );
    let (start, end) = (2, 1);
    assert_eq!(
        packed.columns(start..end).unwrap_err().to_string(),
        "the range of columns is 2..1, and must be in rising order"
    );
    let error = packed.unpack(MatMut::row_major(&mut [0.0; 6], 3, 2).unwrap()).unwrap_err();
    assert_eq!(error.to_string(), "the output is 3×2, and the packed matrix is 2×3");
}
