//! The stock layers against their definitions in `f64`.

use kernels::nn::{self, Pairing};
use kernels::{Gemm, MatMut, MatRef};

const ROWS: usize = 5;
const WIDTHS: [usize; 6] = [2, 6, 64, 100, 768, 4096];
const EPS: f32 = 1e-5;

fn numbers(seed: u64, len: usize, center: f32, spread: f32) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| center + spread * (2.0 * random.f32() - 1.0)).collect()
}

fn view<T>(elements: &[T], width: usize) -> MatRef<'_, T> {
    MatRef::row_major(elements, elements.len() / width, width).unwrap()
}

fn view_mut<T>(elements: &mut [T], width: usize) -> MatMut<'_, T> {
    let rows = elements.len() / width;
    MatMut::row_major(elements, rows, width).unwrap()
}

/// `definition` on each row of `x`.
fn each_row(x: &[f32], width: usize, definition: impl Fn(&[f64]) -> Vec<f64>) -> Vec<f64> {
    Vec::from_iter(x.iter().copied().map(f64::from)).chunks(width).flat_map(definition).collect()
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f64], tolerance: impl Fn(f64) -> f64) {
    assert_eq!(found.len(), expected.len());
    for (at, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (f64::from(found) - expected).abs() <= tolerance(expected),
            "element {at} is {found}, not {expected}"
        );
    }
}

fn logarithms(row: &[f64]) -> Vec<f64> {
    let greatest = row.iter().copied().fold(f64::MIN, f64::max);
    let total = row.iter().map(|x| (x - greatest).exp()).sum::<f64>().ln();
    row.iter().map(|x| x - greatest - total).collect()
}

#[test]
fn softmax_is_right_at_any_size_of_value() {
    for (width, (center, spread)) in WIDTHS.into_iter().flat_map(|it| {
        [(0.0, 1.0), (0.0, 60.0), (1e4, 8.0), (-1e30, 1e30)].map(|range| (it, range))
    }) {
        let x = numbers(1, ROWS * width, center, spread);
        let (mut probabilities, mut logs, expected) =
            (x.clone(), x.clone(), each_row(&x, width, logarithms));
        nn::softmax::with(view_mut(&mut probabilities, width)).run().unwrap();
        nn::log_softmax::with(view_mut(&mut logs, width)).run().unwrap();
        assert_near(&logs, &expected, |it| 1e-6 + 2e-7 * it.abs());
        // Subtracting the greatest rounds the exponent, in proportion to its size.
        let tolerance =
            |it: f64| it * (1e-6 - 1e-7 * it.max(1e-300).ln()) + f64::from(f32::MIN_POSITIVE);
        assert_near(&probabilities, &Vec::from_iter(expected.iter().map(|it| it.exp())), tolerance);
    }
}

#[test]
fn softmax_masks_with_minus_infinity_and_shows_what_is_no_number() {
    let (masked, nan) = (f32::NEG_INFINITY, f32::NAN);
    let x = [
        [3.0, masked, 3.0],
        [masked; 3],
        [f32::MAX, f32::MIN, masked],
        [f32::MIN, masked, f32::MIN],
        [1.0, nan, masked],
        [1.0, f32::INFINITY, 0.0],
    ];
    let (mut probabilities, mut logs) = (x, x);
    nn::softmax::with(view_mut(probabilities.as_flattened_mut(), 3)).run().unwrap();
    nn::log_softmax::with(view_mut(logs.as_flattened_mut(), 3)).run().unwrap();
    assert_eq!(probabilities[..4], [[0.5, 0.0, 0.5], [0.0; 3], [1.0, 0.0, 0.0], [0.5, 0.0, 0.5]]);
    assert_eq!(logs[1..3], [[masked; 3], [0.0, masked, masked]]);
    assert!([&probabilities[4..], &logs[4..]].concat().as_flattened().iter().all(|it| it.is_nan()));
}

fn normalized(row: &[f64], is_centered: bool, gain: &[f32], bias: &[f32]) -> Vec<f64> {
    let width = row.len() as f64;
    let mean = if is_centered { row.iter().sum::<f64>() / width } else { 0.0 };
    let spread =
        (row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / width + f64::from(EPS)).sqrt();
    (0..row.len())
        .map(|at| (row[at] - mean) / spread * f64::from(gain[at]) + f64::from(bias[at]))
        .collect()
}

#[test]
fn norms_are_right_when_the_mean_dwarfs_the_spread() {
    for (width, center) in
        WIDTHS.into_iter().flat_map(|it| [0.0, 1e3, -1e5].map(|center| (it, center)))
    {
        let (x, mut y) = (numbers(1, ROWS * width, center, 1.0), vec![0.0; ROWS * width]);
        let (gain, bias, zeros) =
            (numbers(2, width, 1.0, 0.5), numbers(3, width, 0.0, 1.0), vec![0.0; width]);
        nn::layer_norm::with(view_mut(&mut y, width), view(&x, width), &gain, &bias, EPS)
            .run()
            .unwrap();
        assert_near(&y, &each_row(&x, width, |row| normalized(row, true, &gain, &bias)), |_| 3e-6);
        nn::rms_norm::with(view_mut(&mut y, width), view(&x, width), &gain, EPS).run().unwrap();
        assert_near(&y, &each_row(&x, width, |row| normalized(row, false, &gain, &zeros)), |_| {
            3e-6
        });
    }
}

#[test]
fn layer_norm_takes_a_constant_row_to_the_bias() {
    let mut y = [9.0; 100];
    nn::layer_norm::with(
        view_mut(&mut y, 100),
        view(&[1234.567; 100], 100),
        &[1.0; 100],
        &[0.25; 100],
        EPS,
    )
    .run()
    .unwrap();
    assert_near(&y, &[0.25; 100], |_| 1e-6);
}

#[test]
fn a_fused_residual_is_the_sum_and_then_the_norm() {
    let width = 100;
    let [x, before] = [1, 2].map(|seed| numbers(seed, ROWS * width, 0.5, 1.0));
    let (sum, gain) =
        (Vec::from_iter(x.iter().zip(&before).map(|(x, y)| x + y)), numbers(3, width, 1.0, 0.5));
    let (mut y, mut expected, mut residual) =
        (vec![0.0; x.len()], vec![0.0; x.len()], before.clone());

    nn::add_layer_norm::with(
        view_mut(&mut y, width),
        view_mut(&mut residual, width),
        view(&x, width),
        &gain,
        &gain,
        EPS,
    )
    .run()
    .unwrap();
    nn::layer_norm::with(view_mut(&mut expected, width), view(&sum, width), &gain, &gain, EPS)
        .run()
        .unwrap();
    assert_eq!((&y, &residual), (&expected, &sum));

    residual = before;
    nn::add_rms_norm::with(
        view_mut(&mut y, width),
        view_mut(&mut residual, width),
        view(&x, width),
        &gain,
        EPS,
    )
    .run()
    .unwrap();
    nn::rms_norm::with(view_mut(&mut expected, width), view(&sum, width), &gain, EPS)
        .run()
        .unwrap();
    assert_eq!((&y, &residual), (&expected, &sum));
}

#[test]
fn rotary_embedding_turns_each_pair_by_its_angle() {
    let positions = [0, 1, 2, 17, 300];
    for (width, pairing) in
        [2, 6, 64, 100].into_iter().flat_map(|it| [(it, Pairing::Pairs), (it, Pairing::Halves)])
    {
        let x = numbers(1, ROWS * width, 0.0, 1.0);
        let (mut y, mut cos, mut sin, mut expected) =
            (x.clone(), x.clone(), x.clone(), vec![0.0; x.len()]);
        let frequencies = pairing.frequencies(width, 10_000.0);
        nn::rotary_angles::with(
            view_mut(&mut cos, width),
            view_mut(&mut sin, width),
            &positions,
            &frequencies,
        )
        .run()
        .unwrap();
        let rotary = if pairing == Pairing::Pairs {
            nn::rotary_pairs::with
        } else {
            nn::rotary_halves::with
        };
        rotary(view_mut(&mut y, width), view(&cos, width), view(&sin, width)).run().unwrap();

        for (row, pair) in (0..ROWS).flat_map(|row| (0..width / 2).map(move |pair| (row, pair))) {
            let within = if pairing == Pairing::Pairs {
                [2 * pair, 2 * pair + 1]
            } else {
                [pair, pair + width / 2]
            };
            let [first, second] = within.map(|at| row * width + at);
            let (sin, cos) = (f64::from(positions[row])
                * 1e4f64.powf(-2.0 * pair as f64 / width as f64))
            .sin_cos();
            let (a, b) = (f64::from(x[first]), f64::from(x[second]));
            (expected[first], expected[second]) = (a * cos - b * sin, b * cos + a * sin);
        }
        assert_near(&y, &expected, |_| 5e-5);
    }
}

#[test]
fn quantised_rows_are_within_half_a_step_and_use_their_range() {
    for (width, (center, spread)) in WIDTHS.into_iter().flat_map(|it| {
        [(0.0, 1.0), (5.0, 1.0), (-1e-20, 3e-20), (0.0, 3e38)].map(|range| (it, range))
    }) {
        let x = numbers(1, ROWS * width, center, spread);
        let (mut signed, mut unsigned) = (vec![0; x.len()], vec![0; x.len()]);
        let (mut scales, mut steps, mut points) = ([0.0; ROWS], [0.0; ROWS], [0; ROWS]);
        nn::quantize_i8::with(view_mut(&mut signed, width), &mut scales, view(&x, width))
            .run()
            .unwrap();
        nn::quantize_u8::with(
            view_mut(&mut unsigned, width),
            &mut steps,
            &mut points,
            view(&x, width),
        )
        .run()
        .unwrap();
        for (at, &x) in x.iter().enumerate() {
            let row = at / width;
            assert!((f32::from(signed[at]) - x / scales[row]).abs() <= 0.5001);
            assert!(
                (f32::from(unsigned[at]) - f32::from(points[row]) - x / steps[row]).abs() <= 0.5001
            );
        }
        assert!(
            signed
                .chunks(width)
                .all(|row| row.iter().map(|it| it.unsigned_abs()).max() == Some(127))
        );
        assert!(unsigned.chunks(width).all(|row| row.contains(&0) || row.contains(&255)));
    }
}

#[test]
fn quantising_keeps_zeros_and_shows_what_is_no_number() {
    let x = [0.0, 0.0, 1.0, f32::NAN, f32::INFINITY, 1.0, -1.0, 2.0];
    let (mut signed, mut unsigned, mut scales, mut steps, mut points) =
        ([9; 8], [9; 8], [0.0; 4], [0.0; 4], [9; 4]);
    nn::quantize_i8::with(view_mut(&mut signed, 2), &mut scales, view(&x, 2)).run().unwrap();
    nn::quantize_u8::with(view_mut(&mut unsigned, 2), &mut steps, &mut points, view(&x, 2))
        .run()
        .unwrap();
    assert_eq!((&signed[..2], &unsigned[..2], points[0]), (&[0; 2][..], &[0; 2][..], 0));
    assert_eq!([scales, steps].map(|it| it.map(f32::is_nan)), [[false, true, true, false]; 2]);

    let mut sums = [0; 4];
    Gemm::new(view(&unsigned, 2), view(&[1i8, 1], 1))
        .zero_points(&points[..], 0)
        .run(view_mut(&mut sums, 1))
        .unwrap();
    assert_eq!(sums[3] as f32 * steps[3], 1.0);
}

#[test]
fn a_matrix_beyond_the_caches_gets_the_same_bits() {
    // It is one piece over and over, whose rows are no multiple of a block.
    let (rows, width, pieces) = (331, 80, 307);
    let piece: Vec<f32> = (0..rows * width).map(|at| (at * at % 1009) as f32 / 100.0).collect();
    let (gain, bias) = (&piece[..width], &piece[width..2 * width]);
    let normalized = |x: &[f32], threads| {
        let (mut y, rows) = (vec![0.0; x.len()], x.len() / width);
        let x = MatRef::row_major(x, rows, width).unwrap();
        let out = MatMut::row_major(&mut y, rows, width).unwrap();
        nn::layer_norm::with(out, x, gain, bias, 1e-5).threads(threads).run().unwrap();
        y
    };
    let (x, expected) = (piece.repeat(pieces), normalized(&piece, 1).repeat(pieces));
    for threads in [1, 2] {
        assert!(normalized(&x, threads) == expected, "on {threads} threads");
    }
}
