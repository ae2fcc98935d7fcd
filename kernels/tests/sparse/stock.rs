//! `Adagrad`, against worked values and against its formulas in scalar code.

use kernels::{Adagrad, Rows};

use crate::{assert_same_bits, indices, numbers, positive};

const RATE: f32 = 0.05;
const EPS: f32 = 1e-5;
const HALF_LIFE: i64 = 1000;
const COUNTS: [f64; 6] = [3.0, 0.0, -2.0, 1e6, 0.5, 77.0];

#[derive(Clone, Copy, Debug)]
struct Case {
    is_rowwise: bool,
    decay: f32,
    is_counted: bool,
}

impl Case {
    fn all() -> impl Iterator<Item = Case> {
        let decays = [(0.0, false), (0.0, true), (0.01, false), (0.01, true)];
        let with = move |is_rowwise| {
            decays.map(|(decay, is_counted)| Case { is_rowwise, decay, is_counted })
        };
        [false, true].into_iter().flat_map(with)
    }

    fn optimiser(self) -> Adagrad<'static> {
        let plain = if self.is_rowwise { Adagrad::rowwise(RATE) } else { Adagrad::new(RATE) };
        let decayed = plain.eps(EPS).weight_decay(self.decay);
        if self.is_counted { decayed.counter(&COUNTS, HALF_LIFE) } else { decayed }
    }

    fn update(self, row: usize, w: &mut [f32], h: &mut [f32], grads: &[f32]) {
        let width = grads.len();
        let w = &mut w[row * width..][..width];
        let is_scaled = self.is_counted && COUNTS[row] > 0.0;
        let scale = if is_scaled { (HALF_LIFE as f64 / COUNTS[row]) as f32 } else { 1.0 };
        let decayed = |(w, &g): (&f32, &f32)| w.mul_add(self.decay * scale, g);
        let g: Vec<f32> = w.iter().zip(grads).map(decayed).collect();
        if self.is_rowwise {
            h[row] += (g.iter().map(|&g| f64::from(g * g)).sum::<f64>() / width as f64) as f32;
            w.iter_mut().zip(g).for_each(|(w, g)| *w -= RATE / (h[row].sqrt() + EPS) * g);
        } else {
            for ((w, h), g) in w.iter_mut().zip(&mut h[row * width..]).zip(g) {
                *h += g * g;
                *w -= RATE * g / (h.sqrt() + EPS);
            }
        }
    }
}

#[test]
fn every_variant_equals_its_function() {
    for optimiser in Case::all().map(Case::optimiser) {
        optimiser.table().verify().unwrap();
        optimiser.fast_math().table().verify().unwrap();
    }
}

#[test]
fn every_setting_follows_its_formula() {
    let (rows, ids) = (COUNTS.len(), indices(1, 20, COUNTS.len()));
    for (case, width) in Case::all().flat_map(|case| [1, 8, 13, 64, 200].map(|n| (case, n))) {
        let states = if case.is_rowwise { rows } else { rows * width };
        let (start, g) = ([numbers(2, rows * width), positive(3, states)], numbers(4, 20 * width));
        let [mut w, mut h] = start.clone();
        for (&id, g) in ids.iter().zip(g.chunks(width)) {
            case.update(id as usize, &mut w, &mut h, g);
        }
        let expected = [w, h].concat();

        for (optimiser, is_exact) in
            [(case.optimiser(), !case.is_rowwise), (case.optimiser().fast_math(), false)]
        {
            let [mut w, mut h] = start.clone();
            optimiser.apply(Rows::new(&ids, width), &mut w, &mut h, &g).unwrap();
            let found = [w, h].concat();
            if is_exact {
                assert_same_bits(&found, &expected, (case, width));
            }
            for (x, y) in found.iter().zip(&expected) {
                assert!((x - y).abs() <= 1e-6 * y.abs().max(1.0), "{case:?} {width}: {x} {y}");
            }
        }
    }
}

#[test]
fn a_repeated_index_sees_its_earlier_update() {
    let (optimiser, rows) = (Adagrad::new(0.5).eps(0.0), Rows::new(&[0i64, 0], 1));
    let (mut w, mut h) = ([0.0], [0.0]);
    optimiser.apply(rows, &mut w, &mut h, &[3.0, 4.0]).unwrap();
    assert_eq!((w, h), ([-0.9], [25.0]));

    let (mut w, mut h) = ([0.0], [0.0]);
    optimiser.apply(rows.coalesce(), &mut w, &mut h, &[3.0, 4.0]).unwrap();
    assert_eq!((w, h), ([-0.5], [49.0]));
}

#[test]
fn the_rowwise_state_includes_the_decay() {
    let (mut w, mut h) = ([2.0, 4.0], [6.0]);
    let optimiser = Adagrad::rowwise(1.0).eps(0.0).weight_decay(0.5);
    optimiser.apply(Rows::new(&[0], 2), &mut w, &mut h, &[1.0, 2.0]).unwrap();
    assert_eq!((w, h), ([1.5, 3.0], [16.0]));
}

#[test]
fn the_prefetch_distance_changes_nothing() {
    let (ids, g, weights) = (indices(1, 40, 7), numbers(2, 40 * 20), [1.0; 40]);
    let run = |rows| {
        let (mut w, mut h) = (numbers(3, 7 * 20), positive(4, 7));
        Adagrad::rowwise(RATE).apply(rows, &mut w, &mut h, &g).unwrap();
        w
    };
    let plain = Rows::new(&ids, 20);
    for distance in [0, 1, 39, 40, 41, 1 << 30, usize::MAX] {
        for rows in [plain, plain.padding(-1), plain.weights(&weights)] {
            assert_same_bits(&run(rows.prefetch(distance)), &run(plain), distance);
        }
    }
}
