//! Products with quantised weights, against the same sums in `f64`.

use fastrand::Rng;
use kernels::quant::{Format, Int8Activations, QuantizedMatrix};
use kernels::{Gemm, MatMut, MatRef};

use crate::support::matrix::{Layout, Matrix, fold};
use crate::{bits, decoded, random, weights};

/// `x`, with each 32 elements of a row rounded to multiples of 1/127 of the greatest.
fn rounded(x: &Matrix<f32>) -> Matrix<f32> {
    x.mapped(|(i, j), value| {
        let steps = j / 32 * 32..x.layout.shape.1.min(j / 32 * 32 + 32);
        let greatest = steps.map(|step| x[(i, step)].abs()).fold(f32::MIN_POSITIVE, f32::max);
        (value * (127.0 / greatest)).round_ties_even() * (greatest / 127.0)
    })
}

pub fn product(x: &Matrix<f32>, w: &QuantizedMatrix, rounds: bool) -> Matrix<f32> {
    let mut y = Matrix::new(Layout::row_major(x.layout.shape.0, w.cols()), || f32::NAN);
    let product = Gemm::new(x.view(), w);
    if rounds { product.int8_activations() } else { product }.run(y.view_mut()).unwrap();
    y
}

/// Each element must be right to a few units in the last place of the sum of its terms' magnitudes.
#[track_caller]
pub fn assert_is_product(y: &Matrix<f32>, x: &Matrix<f32>, w: &Matrix<f32>, case: &str) {
    y.for_each(|at, found| {
        let (sum, size) = fold((x, w), at, (0.0, 0.0), |(sum, size), x, w| {
            let term = f64::from(x) * f64::from(w);
            (sum + term, size + term.abs())
        });
        assert!(
            (f64::from(found) - sum).abs() <= 1e-6 * size,
            "{case}: {found} for {sum} at {at:?}"
        );
    });
}

/// With `f32` activations, and with rounded ones.
#[track_caller]
pub fn assert_multiplies(w: &QuantizedMatrix, m: usize, rng: &mut Rng) {
    let (x, all) = (random(Layout::random(rng, m, w.rows()), rng), decoded(w));
    assert_is_product(&product(&x, w, false), &x, &all, &format!("{m} rows by {w:?}"));
    assert_is_product(
        &product(&x, w, true),
        &rounded(&x),
        &all,
        &format!("{m} rounded rows by {w:?}"),
    );
}

#[test]
fn every_format_multiplies_as_its_decoded_weights_do() {
    let mut rng = Rng::with_seed(1);
    for &format in Format::ALL {
        for (m, n) in [(1, 133), (2, 64), (3, 1), (4, 17), (8, 9), (23, 5)] {
            let k = format.block_len() * if format.block_len() == 32 { rng.usize(1..6) } else { 2 };
            assert_multiplies(&weights(format, n, k, &mut rng), m, &mut rng);
        }
    }
}

#[test]
fn rows_that_fill_several_strips_are_each_as_they_are_alone() {
    let mut rng = Rng::with_seed(2);
    for (format, k) in [(Format::Q4_0, 64), (Format::Q6_K, 256), (Format::Q8_0, 96)] {
        let (w, x) =
            (weights(format, 136, k, &mut rng), random(Layout::row_major(515, k), &mut rng));
        let (y, kept) = (product(&x, &w, true), Int8Activations::new(x.view()).unwrap());
        for row in [0, 57, 58, 300, 514] {
            let alone =
                Matrix::new(Layout::row_major(1, k), || 0.0).mapped(|(_, j), _| x[(row, j)]);
            assert_eq!(bits(&product(&alone, &w, true).data), bits(&y.data[row * 136..][..136]));
        }
        let mut again = y.mapped(|_, _| f32::NAN);
        Gemm::new(&kept, &w).run(again.view_mut()).unwrap();
        assert_eq!(bits(&again.data), bits(&y.data), "{format}");
    }
    let w = weights(Format::Q5_1, 9, 32, &mut rng);
    assert_multiplies(&w, 512, &mut rng);
}

#[test]
fn either_kind_of_operand_goes_on_either_side_of_a_dense_one() {
    let mut rng = Rng::with_seed(3);
    let (w, x) =
        (weights(Format::Q4_1, 40, 64, &mut rng), random(Layout::row_major(70, 40), &mut rng));
    let (kept, dense) =
        (Int8Activations::new(x.view()).unwrap(), random(Layout::row_major(40, 9), &mut rng));
    let [mut wd, mut xd] = [64, 70].map(|m| Matrix::new(Layout::row_major(m, 9), || f32::NAN));
    Gemm::new(&w, dense.view()).run(wd.view_mut()).unwrap();
    assert_is_product(&wd, &decoded(&w), &dense, "weights as A");
    Gemm::new(&kept, dense.view()).run(xd.view_mut()).unwrap();
    assert_is_product(&xd, &rounded(&x), &dense, "rounded activations by a dense B");
}

#[test]
fn the_extremes_of_both_operands_do_not_saturate() {
    let cases =
        [(Format::Q8_0, 0x80, -128.0), (Format::Q8_0, 0x7f, 127.0), (Format::Q5_0, 0xff, 15.0)];
    let more =
        [(Format::Q4_0, 0xff, 7.0), (Format::IQ4_NL, 0xff, 113.0), (Format::IQ4_NL, 0, -127.0)];
    for (format, byte, weight) in cases.into_iter().chain(more) {
        let block =
            [&kernels::f16::ONE.to_le_bytes()[..], &vec![byte; format.block_bytes() - 2]].concat();
        let w = QuantizedMatrix::from_gguf(format, &block.repeat(2 * 32), 32, 64).unwrap();
        for (m, value) in [(1, 127.0), (2, -127.0), (7, 127.0), (7, -127.0)] {
            let y = product(&Matrix::new(Layout::row_major(m, 64), || value), &w, true);
            assert_eq!(y.data, vec![64.0 * value * weight; m * 32], "{format}");
        }
    }
}

#[test]
fn rounding_keeps_its_accuracy_at_every_magnitude() {
    let mut rng = Rng::with_seed(4);
    let w = weights(Format::Q8_0, 8, 64, &mut rng);
    for size in [1e-30, 1e-9, 1e9, 1e30] {
        let x = random(Layout::row_major(3, 64), &mut rng).mapped(|_, value| value * size);
        assert_is_product(&product(&x, &w, true), &rounded(&x), &decoded(&w), &format!("{size}"));
    }
    for size in [0.0, 1e-44] {
        let y = product(&Matrix::new(Layout::row_major(1, 64), || size), &w, true);
        assert!(y.data.iter().all(|sum| sum.abs() < 1e-35), "{size} gave {:?}", y.data);
    }
}

#[test]
fn a_nan_or_an_infinity_spoils_its_row_and_no_other() {
    let mut rng = Rng::with_seed(5);
    for &format in Format::ALL {
        let w = weights(format, 19, 256, &mut rng);
        for (m, rounds) in [(2, false), (6, false), (2, true), (6, true)] {
            let x = random(Layout::row_major(m, 256), &mut rng);
            for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
                let (mut spoilt, clean) = (x.clone(), product(&x, &w, rounds));
                spoilt[(1, rng.usize(..256))] = bad;
                product(&spoilt, &w, rounds).for_each(|at, found| match at.0 {
                    1 => assert!(!found.is_finite(), "{format} hid {bad} as {found}"),
                    _ => assert_eq!(found, clean[at]),
                });
            }
        }
    }
}

#[test]
fn empty_sides_give_empty_sums() {
    for (m, n, k) in [(0, 3, 32), (2, 0, 32), (1, 3, 0), (5, 3, 0)] {
        let w = weights(Format::Q4_0, n, k, &mut Rng::with_seed(6));
        let (x, mut y) = (vec![1.0f32; m * k], vec![3.0; m * n]);
        let x = MatRef::row_major(&x, m, k).unwrap();
        let kept = Int8Activations::new(x).unwrap();
        for product in [Gemm::new(x, &w), Gemm::new(x, &w).int8_activations(), Gemm::new(&kept, &w)]
        {
            product.beta(2.0).run(MatMut::row_major(&mut y, m, n).unwrap()).unwrap();
        }
        assert_eq!(y, vec![24.0; m * n]);
        assert_eq!(decoded(&w).data.len(), k * n);
    }
}
