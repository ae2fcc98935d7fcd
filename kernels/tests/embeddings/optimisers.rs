//! Adam and SGD against results that were recorded from PyTorch 2.14, and rules that count.

use kernels::{Adagrad, Adam, Row, Rows, Sgd, adagrad_kernel};

use crate::counting::ALLOCATED;

const START: [f32; 4] = [0.5, -1.0, 2.0, 0.0];
const GRADS: [[f32; 4]; 3] =
    [[1.0, -2.0, 0.25, 0.0], [0.5, 1.0, -3.0, 1e-6], [-1.0, 0.125, 2.0, 4.0]];

#[track_caller]
fn assert_reaches(expected: [f32; 4], mut update: impl FnMut(u64, &mut [f32], &[f32])) {
    let mut w = START;
    GRADS.iter().zip(1..).for_each(|(g, step)| update(step, &mut w, g));
    assert!(w.iter().zip(expected).all(|(x, y)| (x - y).abs() < 1e-6), "{w:?}");
}

#[test]
fn adam_is_pytorchs_adamw() {
    for (adam, expected) in [
        (Adam::new(0.1), [0.295_703_74, -0.856_379_3, 1.977_391_6, -0.137_257_6]),
        (
            Adam::new(0.1).betas(0.5, 0.75).eps(1e-3).weight_decay(0.2),
            [0.321_144_43, -0.851_449_55, 1.854_425_3, -0.086_928_88],
        ),
    ] {
        let [mut m, mut v] = [[0.0; 4]; 2];
        assert_reaches(expected, |step, w, g| {
            adam.apply(Rows::all(2, 2), step, w, &mut m, &mut v, g).unwrap()
        });
    }
}

#[test]
fn partial_rowwise_adam_shares_a_second_moment() {
    let (adam, [mut m, mut v]) = (Adam::partial_rowwise(0.1), [[0.0; 4]; 2]);
    // A row of one element has nothing to share.
    assert_reaches([0.295_703_74, -0.856_379_3, 1.977_391_6, -0.137_257_6], |step, w, g| {
        adam.apply(Rows::all(4, 1), step, w, &mut m, &mut v, g).unwrap()
    });
    let (mut w, mut m, mut v) = ([0.0; 2], [0.0; 2], [0.0]);
    adam.apply(Rows::all(1, 2), 1, &mut w, &mut m, &mut v, &[1.0, 7.0]).unwrap();
    assert!((w[0] + 0.02).abs() < 1e-7 && (w[1] + 0.14).abs() < 1e-7, "{w:?}");
    for (adam, step, start) in [
        (adam, 0, "Adam's step is 0,"),
        (adam.betas(0.9, 1.0), 1, "one of Adam's betas is 1.0,"),
        (adam.betas(f64::NAN, 0.5), 1, "one of Adam's betas is NaN,"),
    ] {
        let error =
            adam.apply(Rows::all(1, 2), step, &mut w, &mut m, &mut v, &[1.0; 2]).unwrap_err();
        assert!(error.to_string().starts_with(start), "{error}");
    }
}

#[test]
fn sgd_is_pytorchs() {
    for (sgd, states, expected) in [
        (Sgd::new(0.1).weight_decay(0.2), 0, [0.425_556, -0.859_612, 1.952_374, -0.400_000_1]),
        (Sgd::new(0.1).momentum(0.9), 4, [0.234_000_03, -0.660_500_05, 2.302_250_1, -0.400_000_2]),
        (
            Sgd::new(0.1).momentum(0.9).nesterov().weight_decay(0.2),
            4,
            [0.156_795_83, -0.484_901_6, 2.019_502_2, -0.760_000_3],
        ),
    ] {
        let mut velocity = vec![0.0; states];
        assert_reaches(expected, |_, w, g| {
            sgd.apply(Rows::all(2, 2), w, &mut velocity, g).unwrap()
        });
    }
    let error = Sgd::new(0.1)
        .momentum(0.9)
        .apply(Rows::all(1, 1), &mut [0.0], &mut [], &[0.0])
        .unwrap_err();
    assert_eq!(error.to_string(), "velocity has length 0, and 1 is needed");
}

#[adagrad_kernel(block_size = 4, cuda)]
fn counted(w: &mut Row, steps: &mut u32, last: &mut i64, g: Row, by: u8, now: i64, descends: bool) {
    *steps = steps.wrapping_add(u32::from(by));
    *last = now;
    let step = g / *steps as f32;
    *w += if descends { -step } else { step };
}

#[test]
fn a_count_does_not_stick_where_a_float_would() {
    counted::TABLE.verify().unwrap();
    for apply in [counted::apply, counted::reference] {
        let (mut w, mut steps, mut last) = ([0.0; 2], [1 << 24, 1], [0; 2]);
        apply(
            Rows::new(&[0u32, 1], 1),
            &mut w,
            &mut steps,
            &mut last,
            &[0.0, 3.0],
            1,
            -1 << 40,
            true,
        )
        .unwrap();
        assert_eq!((w[1], steps, last), (-1.5, [(1 << 24) + 1, 2], [-1 << 40; 2]));
    }
}

#[test]
fn memory_is_bounded_or_eight_bytes_an_index() {
    let (list, mut w, mut h) = (crate::indices(1, 1 << 18, 1000), [0.0; 1000], [0.0; 1000]);
    let (rows, g) = (Rows::from_usize(&list, 1), vec![1.0; list.len()]);
    for (rows, each) in [(rows, 0), (rows.weights(&g).padding(3), 0), (rows.coalesce(), 8)] {
        let before = ALLOCATED.get();
        Adagrad::new(0.1).apply(rows, &mut w, &mut h, &g).unwrap();
        assert!(ALLOCATED.get() - before <= each * list.len() + (128 << 10));
    }
}

#[test]
fn partitions_take_eight_bytes_an_index_beside_the_bounded_sums() {
    let count = 1 << 20;
    let (list, [mut w, mut h, g]) =
        (crate::indices(1, count, count), [1.0; 3].map(|it| vec![it; count]));
    let rows = Rows::from_usize(&list, 1).threads(1);
    let most_coalesced = 8 * count + (6 << 20);
    for (rows, most) in
        [(rows, 0), (rows.weights(&g).padding(3), 0), (rows.coalesce(), most_coalesced)]
    {
        let before = ALLOCATED.get();
        Adagrad::new(0.1).apply(rows, &mut w, &mut h, &g).unwrap();
        assert!(ALLOCATED.get() - before <= most + (128 << 10));
    }
}
