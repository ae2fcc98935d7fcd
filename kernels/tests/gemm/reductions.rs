//! `smallest`, `largest` and `row_sums`, against the whole product.

use std::cmp::Ordering;

use fastrand::Rng;
use kernels::{Complex, Error, Gemm, MatMut, MatRef, Packed, Reducible, epilogue, f16};

use crate::counting::ALLOCATED;
use crate::folds::min_plus;
use crate::support::matrix::{Layout, Matrix};

#[epilogue]
fn positioned(x: f32, #[per_col] norm: f32, #[row_index] row: i32) -> f32 {
    norm - 2.0 * x + row as f32
}

#[epilogue]
fn added(x: f32, #[output] old: f32) -> f32 {
    x + old
}

/// Small integers, whose sums are exact in any order and are often equal.
fn integers(layout: Layout, rng: &mut Rng) -> Matrix<f32> {
    Matrix::periodic(layout, || rng.i8(-3..=3).into())
}

/// The values and the columns that `select` writes, row by row.
fn selected<T: Reducible + Default>(
    (m, count): (usize, usize),
    select: impl FnOnce(MatMut<T>, MatMut<u32>) -> Result<(), Error>,
) -> Vec<(T, u32)> {
    let (mut values, mut columns) =
        (vec![T::default(); m * count], Matrix::new(Layout::col_major(m, count), || 0));
    select(MatMut::row_major(&mut values, m, count).unwrap(), columns.view_mut()).unwrap();
    values
        .into_iter()
        .enumerate()
        .map(|(at, value)| (value, columns[(at / count, at % count)]))
        .collect()
}

/// The same by a stable sort of the rows of `c`.
fn sorted<T: Copy + PartialOrd>(
    c: &[T],
    n: usize,
    count: usize,
    is_largest: bool,
) -> Vec<(T, u32)> {
    let best = |row: &[T]| {
        let mut row: Vec<_> = row.iter().copied().zip(0..).collect();
        row.sort_by(|x, y| {
            x.0.partial_cmp(&y.0)
                .map_or(Ordering::Equal, |it| if is_largest { it.reverse() } else { it })
        });
        row.into_iter().take(count)
    };
    c.chunks(n).flat_map(best).collect()
}

/// Checks all three reductions of the product that `$product` describes.
macro_rules! assert_reduces {
    ($ty:ty, [$m:expr, $n:expr, $count:expr], $product:expr) => {{
        let (mut c, mut sums) = (vec![<$ty>::default(); $m * $n], vec![<$ty>::default(); $m]);
        $product.run(MatMut::row_major(&mut c, $m, $n).unwrap()).unwrap();
        let case = format!("{} of {}×{}: {}", $count, $m, $n, stringify!($product));
        assert!(
            selected(($m, $count), |v, at| $product.smallest(v, at))
                == sorted(&c, $n, $count, false),
            "{case}"
        );
        assert!(
            selected(($m, $count), |v, at| $product.largest(v, at)) == sorted(&c, $n, $count, true),
            "{case}"
        );
        $product.row_sums(&mut sums).unwrap();
        assert_eq!(sums, Vec::from_iter(c.chunks($n).map(|row| row.iter().sum::<$ty>())), "{case}");
    }};
}

#[test]
fn each_reduction_is_that_of_the_whole_product() {
    let mut rng = Rng::with_seed(1);
    let large =
        [[1, 9000, 20], [3, 5000, 33], [530, 40, 5], [40, 2500, 8], [5, 300, 1500], [4, 9, 0]];
    let small: Vec<_> = (0..20).map(|_| [(); 3].map(|()| rng.usize(1..60))).collect();
    for (case, [m, n, k]) in large.into_iter().chain(small).enumerate() {
        let [a, b, norms] = [(m, k), (k, n), (1, n)]
            .map(|(rows, cols)| integers(Layout::random(&mut rng, rows, cols), &mut rng));
        let (count, norms) = (
            [1, n.min(10), n, rng.usize(1..=n)][case % 4],
            Vec::from_iter((0..n).map(|j| norms[(0, j)])),
        );
        let (a, b) = (a.view(), b.view());
        assert_reduces!(f32, [m, n, count], Gemm::new(a, b));
        let (lhs, rhs) = (Packed::lhs(a).unwrap(), Packed::rhs(b).unwrap());
        match case % 5 {
            0 => assert_reduces!(
                f32,
                [m, n, count],
                Gemm::new(a, &rhs).epilogue(positioned::with(&norms))
            ),
            1 => assert_reduces!(
                f32,
                [m, n, count],
                Gemm::new(a, b).kernel(min_plus::TABLE).split(1, 3)
            ),
            2 => assert_reduces!(
                i64,
                [m, n, count],
                Gemm::new(&lhs, b).alpha(-2.0).map(|sum| sum as i64)
            ),
            3 => assert_reduces!(f32, [m, n, count], Gemm::new(a, &rhs).reproducible().split(2, 1)),
            _ => assert_reduces!(
                f32,
                [m, n, count],
                Gemm::new(a, b).alpha(0.0).epilogue(positioned::with(&norms))
            ),
        }
    }
}

#[test]
fn integers_with_zero_points_and_complex_numbers_are_reduced_too() {
    let (mut rng, [m, n, k]) = (Rng::with_seed(2), [37, 1300, 11]);
    let (a, b) = (
        Matrix::new(Layout::row_major(m, k), || rng.u8(..)),
        Matrix::new(Layout::col_major(k, n), || rng.i8(..)),
    );
    assert_reduces!(i32, [m, n, 5], Gemm::new(a.view(), b.view()).zero_points(100, -3));

    let [a, b] = [(m, k), (k, n)].map(|(rows, cols)| {
        Matrix::new(Layout::row_major(rows, cols), || {
            Complex::<f64>::new(rng.i8(..).into(), rng.i8(..).into())
        })
    });
    assert_reduces!(
        f64,
        [m, n, 5],
        Gemm::new(a.view(), b.view()).map(|z: Complex<f64>| z.norm_sqr())
    );
    let (mut c, mut sums) =
        (Matrix::new(Layout::row_major(m, n), || Complex::ZERO), vec![Complex::<f64>::ZERO; m]);
    Gemm::new(a.view(), b.view()).run(c.view_mut()).unwrap();
    Gemm::new(a.view(), b.view()).row_sums(&mut sums).unwrap();
    assert_eq!(sums, Vec::from_iter(c.data.chunks(n).map(|row| row.iter().sum::<Complex<f64>>())));
    // A map to the same type works in place.
    let mut doubled = sums.clone();
    Gemm::new(a.view(), b.view()).map(|z: Complex<f64>| z + z).row_sums(&mut doubled).unwrap();
    assert_eq!(doubled, Vec::from_iter(sums.iter().map(|z| z + z)));
}

#[test]
fn nan_is_last_and_equal_values_keep_the_order_of_their_columns() {
    let row = [f32::NAN, 0.0, f32::INFINITY, -0.0, -f32::NAN, f32::NEG_INFINITY, 0.0, -1e-40];
    let positions: Vec<f32> = (0..8u8).map(f32::from).collect();
    let product = || {
        let (one, positions) = (
            MatRef::row_major(&[1.0f32], 1, 1).unwrap(),
            MatRef::row_major(&positions, 1, 8).unwrap(),
        );
        Gemm::new(one, positions).map(|at| row[at as usize])
    };
    for count in 1..=8 {
        let smallest = selected((1, count), |values, columns| product().smallest(values, columns));
        let largest = selected((1, count), |values, columns| product().largest(values, columns));
        for (found, expected) in
            [(smallest, [5, 7, 1, 3, 6, 2, 0, 4]), (largest, [2, 1, 3, 6, 7, 5, 0, 4])]
        {
            let found: Vec<_> =
                found.into_iter().map(|(value, at)| (value.to_bits(), at)).collect();
            assert_eq!(found, expected.map(|at| (row[at as usize].to_bits(), at))[..count]);
        }
    }
}

#[test]
fn no_bit_depends_on_the_threads() {
    let (mut rng, pool) =
        (Rng::with_seed(3), rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap());
    for [m, n, k] in [[1, 40_000, 64], [600, 3000, 16]] {
        let [a, b] = [Layout::row_major(m, k), Layout::col_major(k, n)]
            .map(|it| Matrix::periodic(it, || rng.f64() - 0.5));
        let run = |threads| {
            let (product, mut sums) =
                (Gemm::new(a.view(), b.view()).threads(threads), vec![0.0f64; m]);
            pool.install(|| product.clone().row_sums(&mut sums)).unwrap();
            (
                sums,
                selected::<f64>((m, 7), |values, columns| {
                    pool.install(|| product.largest(values, columns))
                }),
            )
        };
        assert!(run(2) == run(1) && run(5) == run(1), "{m}×{n}");
    }
}

#[test]
fn a_long_row_needs_no_more_memory_and_loses_no_term() {
    let n = (1 << 22) + 3;
    let (a, b) = (
        MatRef::row_major(&[1.0f32], 1, 1).unwrap(),
        MatRef::strided(&[0.1f32], 0, (1, n), (0, 0)).unwrap(),
    );
    let (mut sum, mut half, before) = ([0.0f32], [f16::ZERO], ALLOCATED.get());
    Gemm::new(a, b).threads(1).row_sums(&mut sum).unwrap();
    assert_eq!(sum, [(f64::from(0.1f32) * n as f64) as f32]);
    assert_eq!(
        selected((1, 2), |values, columns| Gemm::new(a, b).threads(1).smallest(values, columns)),
        [(0.1f32, 0), (0.1, 1)]
    );
    Gemm::new(a, b.block((0, 0), (1, 30_000)).unwrap()).alpha(10.0).row_sums(&mut half).unwrap();
    assert_eq!(half, [f16::from_f32(30_000.0)]);
    assert!(ALLOCATED.get() - before < 4 << 20);
}

#[test]
fn what_cannot_be_reduced_is_refused_with_nothing_written() {
    let ones = |rows, cols| MatRef::strided(&[1.0f32], 0, (rows, cols), (0, 0)).unwrap();
    let (mut values, mut columns, product) =
        ([7.0f32; 8], [7; 8], Gemm::new(ones(2, 5), ones(5, 3)));
    let mut select = |product: Gemm<f32, f32, f32>,
                      [(m, count), (rows, cols)]: [(usize, usize); 2]| {
        let outputs = (
            MatMut::row_major(&mut values, m, count).unwrap(),
            MatMut::row_major(&mut columns, rows, cols).unwrap(),
        );
        product.smallest(outputs.0, outputs.1).unwrap_err().to_string()
    };
    assert_eq!(select(product.clone(), [(2, 4); 2]), "cannot select 4 values from each row of 3");
    assert_eq!(select(product.clone(), [(2, 2), (2, 3)]), "`columns` is 2×3, and `values` is 2×2");
    assert_eq!(
        select(product.clone(), [(3, 2); 2]),
        "each column of `values` has length 3, and 2 is needed"
    );
    assert!(
        select(Gemm::new(ones(2, 5), ones(4, 3)), [(2, 2); 2])
            .starts_with("cannot multiply 2×5 by 4×3")
    );
    #[cfg(target_pointer_width = "64")]
    assert_eq!(
        select(Gemm::new(ones(2, 5), ones(5, (1 << 32) + 1)), [(2, 2); 2]),
        "the index of a column would reach 4294967296, and its type holds at most 4294967295"
    );
    let needs_c =
        |what| format!("{what} needs a C, and `smallest`, `largest` and `row_sums` have none");
    assert_eq!(select(product.clone().beta(1.0), [(2, 2); 2]), needs_c("beta"));
    assert_eq!(select(product.clone().accumulate(), [(2, 2); 2]), needs_c("`accumulate`"));
    assert_eq!(select(product.clone().lower(), [(2, 2); 2]), needs_c("a triangle"));
    let refusal = product.clone().epilogue(added::with()).row_sums(&mut values[..2]).unwrap_err();
    assert_eq!(refusal.to_string(), needs_c("an `#[output]` argument"));
    let refusal = product.row_sums(&mut values).unwrap_err();
    assert_eq!(refusal.to_string(), "the slice of row sums has length 8, and 2 is needed");

    let (one, mut z) = ([Complex::new(1.0f32, 0.0)], [Complex::<f32>::ZERO]);
    let one = MatRef::row_major(&one, 1, 1).unwrap();
    let refusal = Gemm::new(one, one).largest(
        MatMut::row_major(&mut z, 1, 1).unwrap(),
        MatMut::row_major(&mut columns, 1, 1).unwrap(),
    );
    assert!(refusal.unwrap_err().to_string().starts_with("complex numbers have no order"));
    assert_eq!((values, columns, z), ([7.0; 8], [7; 8], [Complex::ZERO]));

    Gemm::new(ones(2, 5), ones(5, 0)).row_sums(&mut values[..2]).unwrap();
    assert_eq!(values[..3], [0.0, 0.0, 7.0]);
    assert_eq!(
        selected::<f32>((2, 0), |values, columns| Gemm::new(ones(2, 5), ones(5, 3))
            .smallest(values, columns)),
        []
    );
}

#[test]
fn reproducible_row_sums_are_the_left_fold_whatever_the_rows_around() {
    let b = Vec::from_iter((1..=5000).map(|column| 1.0 / f64::from(column)));
    for (m, n) in [(1, 10), (64, 10), (1, 5000), (3, 5000), (200, 5000)] {
        let (a, mut sums) = (vec![1.0; m], vec![0.0; m]);
        let product =
            Gemm::new(MatRef::row_major(&a, m, 1).unwrap(), MatRef::row_major(&b, 1, n).unwrap());
        product.reproducible().row_sums(&mut sums).unwrap();
        assert_eq!(sums, vec![b[..n].iter().sum::<f64>(); m]);
    }
}
