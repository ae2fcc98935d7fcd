//! Complex products, which have no variants of their own, on the selected real ones.

use kernels::{Complex, Gemm, MatMut, MatRef, Packed, Product};

use crate::operand::fenced;
use crate::samples::{Digest, Sample, Samples};

/// m, n and k: partial vectors, a single line each way, and several tiles.
const SIZES: [[usize; 3]; 5] = [[1, 1, 1], [2, 3, 5], [7, 1, 19], [1, 9, 17], [19, 7, 3]];

/// `digest` is of the reproducible results, which the others must be near.
#[track_caller]
fn conforms<T: Sample + Into<f64>>(epsilon: f64, digest: u64)
where
    Complex<T>: Product<Acc = Complex<T>>,
{
    let (mut samples, mut results) = (Samples::new(), Digest::new());
    let mut take = |count: usize| {
        fenced(samples.take::<T>(2 * count).chunks(2).map(|z| Complex::new(z[0], z[1])).collect())
    };
    for (turn, [m, n, k]) in SIZES.into_iter().cycle().take(4 * SIZES.len()).enumerate() {
        let (a, b, alpha) = (take(m * k), take(k * n), take(1)[0]);
        let [a, b] =
            [(&a, m, k, turn % 2), (&b, k, n, turn / 2 % 2)].map(|(data, rows, cols, order)| {
                [MatRef::row_major, MatRef::col_major][order](data, rows, cols).unwrap()
            });
        let packed = Packed::rhs(b).unwrap();
        let run = |is_reproducible: bool, c: &mut [Complex<T>]| {
            let gemm = match turn % 3 {
                0 => Gemm::new(a, b),
                1 => Gemm::new(a, b).conj_a().alpha(alpha),
                _ => Gemm::new(a, &packed).conj_b(),
            };
            let gemm = if is_reproducible { gemm.reproducible() } else { gemm };
            gemm.threads(1).run(MatMut::col_major(c, m, n).unwrap()).unwrap();
            c.iter().flat_map(|z| [z.re, z.im]).collect::<Vec<T>>()
        };
        let (exact, fast) = (run(true, &mut take(m * n)), run(false, &mut take(m * n)));
        // Each part is below 2, so each of the 2k products is below 4, and alpha at most quadruples it.
        let bound = 32.0 * (k * (k + 2)) as f64 * epsilon;
        let is_near = |(&x, &y): (&T, &T)| (x.into() - y.into()).abs() <= bound;
        assert!(exact.iter().zip(&fast).all(is_near), "turn {turn}: {fast:?} is not {exact:?}");
        results.add(&exact);
    }
    results.assert_is(digest);
}

#[test]
fn single_precision() {
    conforms::<f32>(f32::EPSILON.into(), 0xaaea066796931802);
}

#[test]
fn double_precision() {
    conforms::<f64>(f64::EPSILON, 0x163715ab61a76a7d);
}
