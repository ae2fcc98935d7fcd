//! Epilogues on each of the driver's paths.

use kernels::epilogues::bias_relu;
use kernels::{Gemm, MatMut, MatRef, Packed, epilogue};

/// Applied twice, or at the wrong place, it gives another result.
#[epilogue]
fn layer(
    x: f32,
    #[per_row] scale: f32,
    #[per_col] bias: f32,
    #[per_element] skip: i16,
    #[output] old: f64,
    shift: f32,
) -> f64 {
    f64::from(x * scale + bias + f32::from(skip) + shift) - 2.0 * old
}

/// Small integers, whose sums are exact in any order.
fn values<T: From<i8>>(count: usize, seed: usize) -> Vec<T> {
    (0..count).map(|at| T::from(((at * at / 3 + at * seed) % 7) as i8 - 3)).collect()
}

fn check([m, n, k]: [usize; 3], c_strides: (usize, usize), packs: bool) {
    let (a, b) = (values::<f32>(m * k, 1), values::<f32>(k * n, 2));
    let (scale, bias, skip) = (values(m, 3), values(n, 4), values(m * n, 5));
    let place = |i: usize, j: usize| i * c_strides.0 + j * c_strides.1;
    let before = values::<f64>(place(m - 1, n - 1) + 1, 6);

    let mut expected = before.clone();
    for (i, j) in (0..m).flat_map(|i| (0..n).map(move |j| (i, j))) {
        let sum = (0..k).map(|p| a[i * k + p] * b[j * k + p]).sum();
        let old = before[place(i, j)];
        expected[place(i, j)] = layer(sum, scale[i], bias[j], skip[i * n + j], old, 0.5);
    }

    let (a, b) = (MatRef::row_major(&a, m, k).unwrap(), MatRef::col_major(&b, k, n).unwrap());
    let weights = Packed::rhs(b).unwrap();
    let product = if packs { Gemm::new(a, &weights) } else { Gemm::new(a, b) };
    let epilogue = layer::with(&scale, &bias, MatRef::row_major(&skip, m, n).unwrap(), 0.5);
    let (mut c, strides) = (before, (c_strides.0 as isize, c_strides.1 as isize));
    product.epilogue(epilogue).run(MatMut::strided(&mut c, 0, (m, n), strides).unwrap()).unwrap();
    assert!(c == expected, "{m}×{n}×{k} into strides {c_strides:?}, packed: {packs}");
}

#[test]
fn every_element_is_finished_exactly_once() {
    let vectors = [[1, 150, 40], [150, 1, 40], [1, 1, 3000]];
    for [m, n, k] in [[1, 1, 1], [5, 7, 0], [70, 133, 9], [9, 21, 2100]].into_iter().chain(vectors)
    {
        for strides in [(n, 1), (1, m), (2 * n + 1, 2)] {
            check([m, n, k], strides, false);
            check([m, n, k], strides, true);
        }
    }
}

#[test]
fn alpha_and_beta_come_first_and_a_map_last() {
    let a = MatRef::row_major(&[3.0f32], 1, 1).unwrap();
    let b = MatRef::row_major(&[1.0f32, -1.0], 1, 2).unwrap();
    let mut c = [10.0f32, 1.0];
    let product = Gemm::new(a, b).alpha(2.0).beta(1.0).epilogue(bias_relu::with(&[0.5, 1.0]));
    product.map(|x: f32| x - 1.0).run(MatMut::row_major(&mut c, 1, 2).unwrap()).unwrap();
    assert_eq!(c, [15.5, -1.0]);
}

#[test]
fn a_wrong_length_leaves_c_untouched() {
    let a = MatRef::row_major(&[1.0f32; 4], 2, 2).unwrap();
    for bias in [&[][..], &[0.0], &[0.0; 3]] {
        let mut c = [7.0f32; 4];
        let product = Gemm::new(a, a).epilogue(bias_relu::with(bias));
        let error = product.run(MatMut::row_major(&mut c, 2, 2).unwrap()).unwrap_err();
        let message = format!("`bias` of `bias_relu` has length {}, and 2 is needed", bias.len());
        assert_eq!((error.to_string(), c), (message, [7.0; 4]));
    }
}
