//! The rest of `Gemm`, with quantised weights.

use fastrand::Rng;
use kernels::quant::{Format, Int8Activations, QuantizedMatrix};
use kernels::{BatchMut, BatchRef, Gemm, epilogue, f16, microkernel};

use crate::products::product;
use crate::support::matrix::{Layout, Matrix, fold};
use crate::{bits, decoded, random, weights};

#[epilogue]
fn shifted(x: f32, #[per_col] bias: f32, #[row_index] row: i32, #[output] old: f32) -> f32 {
    (x + bias) + (row as f32 - old)
}

#[microkernel(identity = f32::NEG_INFINITY)]
fn greatest_product(acc: f32, a: f32, b: f32) -> f32 {
    acc.max(a * b)
}

fn gemm<'a>(x: &'a Matrix<f32>, w: &'a QuantizedMatrix, rounds: bool) -> Gemm<'a, f32, f32, f32> {
    let product = Gemm::new(x.view(), w);
    if rounds { product.int8_activations() } else { product }
}

#[track_caller]
fn assert_close(found: &Matrix<f32>, expected: &Matrix<f32>) {
    let is_close = |(x, y): (&f32, &f32)| (x - y).abs() <= 1e-4 * (1.0 + y.abs());
    assert!(found.data.iter().zip(&expected.data).all(is_close), "{found:?}\nis not\n{expected:?}");
}

#[test]
fn alpha_beta_accumulate_and_epilogues_work_into_any_strides() {
    let mut rng = Rng::with_seed(1);
    for case in 0..24 {
        let (m, n, rounds) = ([1, 2, 5, 70][case % 4], rng.usize(1..150), case % 3 > 0);
        let (w, x) = (
            weights(Format::Q4_0, n, 64, &mut rng),
            random(Layout::random(&mut rng, m, 64), &mut rng),
        );
        let (plain, old) =
            (product(&x, &w, rounds), random(Layout::random(&mut rng, m, n), &mut rng));
        let bias = random(Layout::row_major(1, n), &mut rng).data;

        let [mut scaled, mut resumed, mut finished] = [(); 3].map(|()| old.clone());
        gemm(&x, &w, rounds).alpha(0.5).beta(-2.0).run(scaled.view_mut()).unwrap();
        assert_close(&scaled, &old.mapped(|at, old| 0.5 * plain[at] - 2.0 * old));
        gemm(&x, &w, rounds).accumulate().run(resumed.view_mut()).unwrap();
        assert_close(&resumed, &old.mapped(|at, old| plain[at] + old));
        gemm(&x, &w, rounds).epilogue(shifted::with(&bias)).run(finished.view_mut()).unwrap();
        assert_close(
            &finished,
            &old.mapped(|at, old| shifted(plain[at], bias[at.1], at.0 as i32, old)),
        );

        let mut signs = Matrix::new(old.layout, || false);
        gemm(&x, &w, rounds).map(|sum| sum > 0.5).run(signs.view_mut()).unwrap();
        signs.for_each(|at, sign| assert_eq!(sign, plain[at] > 0.5));
    }
}

#[test]
fn at_alpha_zero_the_activations_are_not_read() {
    let w = weights(Format::Q8_0, 5, 32, &mut Rng::with_seed(2));
    let (x, mut y) = (
        Matrix::new(Layout::row_major(2, 32), || f32::NAN),
        Matrix::new(Layout::row_major(2, 5), || 3.0),
    );
    gemm(&x, &w, true).alpha(0.0).beta(2.0).run(y.view_mut()).unwrap();
    assert_eq!(y.data, [6.0; 10]);
}

#[test]
fn activations_and_outputs_may_be_half_floats() {
    let mut rng = Rng::with_seed(3);
    let w = weights(Format::Q5_0, 21, 96, &mut rng);
    for (m, rounds) in [(1, false), (1, true), (6, true)] {
        let halves = Matrix::new(Layout::row_major(m, 96), || f16::from_f32(rng.f32()));
        let x = Matrix::new(halves.layout, || 0.0).mapped(|at, _| halves[at].to_f32());
        let (plain, mut y) =
            (product(&x, &w, rounds), Matrix::new(Layout::col_major(m, 21), || f16::NAN));
        let product = Gemm::new(halves.view(), &w);
        if rounds { product.int8_activations() } else { product }.run(y.view_mut()).unwrap();
        y.for_each(|at, found| assert_eq!(found, f16::from_f32(plain[at])));
    }
}

#[test]
fn each_product_of_a_batch_is_as_it_is_alone() {
    let mut rng = Rng::with_seed(4);
    let (count, m, n, k) = (5, 3, 40, 256);
    let (w, x) =
        (weights(Format::Q4_K, n, k, &mut rng), random(Layout::row_major(count * m, k), &mut rng));
    let (expected, mut y) = (product(&x, &w, true), vec![f32::NAN; count * m * n]);
    let batch = BatchRef::row_major(&x.data, count, m, k).unwrap();
    Gemm::new(batch, &w)
        .int8_activations()
        .run(BatchMut::row_major(&mut y, count, m, n).unwrap())
        .unwrap();
    assert_eq!(bits(&y), bits(&expected.data));
    Gemm::new(batch, &w).run(BatchMut::row_major(&mut y, count, m, n).unwrap()).unwrap();
    assert_close(
        &Matrix::new(expected.layout, || 0.0).mapped(|(i, j), _| y[i * n + j]),
        &product(&x, &w, false),
    );
}

#[test]
fn no_bit_depends_on_the_threads() {
    let mut rng = Rng::with_seed(5);
    let w = weights(Format::Q4_0, 1061, 2048, &mut rng);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    for (m, rounds) in [(1, false), (1, true), (7, false), (7, true), (70, true)] {
        let x = random(Layout::row_major(m, 2048), &mut rng);
        let run = |product: Gemm<f32, f32, f32>| {
            let mut y = Matrix::new(Layout::row_major(m, w.cols()), || f32::NAN);
            pool.install(|| product.run(y.view_mut())).unwrap();
            bits(&y.data)
        };
        let alone = run(gemm(&x, &w, rounds).threads(1));
        for threads in [2, 5] {
            assert_eq!(run(gemm(&x, &w, rounds).threads(threads)), alone, "{m} rows on {threads}");
        }
        assert_eq!(run(gemm(&x, &w, rounds).split(2, 3)), alone);
        if rounds {
            assert_eq!(run(Gemm::new(&Int8Activations::new(x.view()).unwrap(), &w)), alone);
        }
    }
}

#[test]
fn a_fold_of_your_own_and_the_reproducible_one_take_the_decoded_weights() {
    let mut rng = Rng::with_seed(6);
    let w = weights(Format::Q6_K, 11, 256, &mut rng);
    let (x, all) = (random(Layout::row_major(2, 256), &mut rng), decoded(&w));
    let mut y = Matrix::new(Layout::row_major(2, 11), || f32::NAN);
    Gemm::new(x.view(), &w).kernel(greatest_product::TABLE).run(y.view_mut()).unwrap();
    y.for_each(|at, found| {
        assert_eq!(found, fold((&x, &all), at, f32::NEG_INFINITY, greatest_product))
    });
    Gemm::new(x.view(), &w).reproducible().run(y.view_mut()).unwrap();
    y.for_each(|at, found| assert_eq!(found, fold((&x, &all), at, 0.0, kernels::stock::sgemm)));
}

#[test]
fn reductions_and_triangles_take_quantised_weights() {
    let mut rng = Rng::with_seed(7);
    let w = weights(Format::Q8_0, 2100, 32, &mut rng);
    for (m, rounds) in [(1, false), (5, false), (1, true), (70, true)] {
        let x = random(Layout::row_major(m, 32), &mut rng);
        let all = product(&x, &w, rounds);
        let (mut best, mut column) = (
            Matrix::new(Layout::row_major(m, 1), || 0.0),
            Matrix::new(Layout::row_major(m, 1), || 0),
        );
        gemm(&x, &w, rounds).largest(best.view_mut(), column.view_mut()).unwrap();
        let mut sums = best.clone();
        gemm(&x, &w, rounds).row_sums(&mut sums.data).unwrap();
        let row = |i: usize| all.data[i * w.cols()..][..w.cols()].iter().copied();
        assert_close(&best, &best.mapped(|(i, _), _| row(i).fold(f32::MIN, f32::max)));
        assert_close(&best, &best.mapped(|at, _| all[(at.0, column[at] as usize)]));
        assert_close(&sums, &sums.mapped(|(i, _), _| row(i).map(f64::from).sum::<f64>() as f32));

        let mut upper = all.mapped(|_, _| 7.0);
        gemm(&x, &w, rounds).upper().run(upper.view_mut()).unwrap();
        assert_close(&upper, &all.mapped(|(i, j), sum| if i <= j { sum } else { 7.0 }));
    }
}
