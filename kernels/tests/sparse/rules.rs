//! Users' rules: every variant against the function, and the function against worked values.
#![allow(clippy::too_many_arguments, reason = "a rule has a parameter for each table and setting")]

use kernels::{Row, Rows, adagrad_kernel};

use crate::{assert_same_bits, indices, numbers, positive};

#[adagrad_kernel(block_size = [3, 7, 20, 25, 64], prefetch = 2)]
fn adam(w: &mut Row, m: &mut Row, v: &mut Row, g: Row, lr: f32, b1: f64, b2: f64, eps: f32) {
    *m = b1 as f32 * *m + (1.0 - b1) as f32 * g;
    *v = b2 as f32 * *v + (1.0 - b2) as f32 * g * g;
    *w -= lr * *m / (v.sqrt() + eps);
}

#[adagrad_kernel(block_size = 24)]
fn ftrl(w: &mut Row, z: &mut Row, n: &mut Row, g: Row, alpha: f32, beta: f32, l1: f32, l2: f32) {
    let grown = *n + g * g;
    *z += g - (grown.sqrt() - n.sqrt()) / alpha * *w;
    *n = grown;
    let shrunk = (z.signum() * l1 - *z) / ((beta + n.sqrt()) / alpha + l2);
    *w = z.abs().le(l1).select(0.0, shrunk);
}

/// Three passes, a sum of sums, and a scalar condition on rows.
#[adagrad_kernel(block_size = [1, 2, 5, 12, 16, 19, 36])]
fn clipped(w: &mut Row, steps: &mut f64, g: Row, limit: f32) {
    let centred = g - g.mean();
    let norm = (centred * centred).sum().sqrt();
    let scale = (w.abs() + 1.0).mean();
    if norm > limit {
        *w -= centred * (limit / norm) * scale;
    } else {
        *w -= centred;
        *steps += 1.0;
    }
}

const FLOOR: f32 = -0.75;

/// Read-only tables, two batches, masks, constants and a function.
#[adagrad_kernel(block_size = 9)]
fn anchored(w: &mut Row, anchor: &Row, rate: &f32, frozen: &f64, g: Row, noise: Row, _: f32) {
    let agrees = !(g.gt(0.0) ^ noise.ge(*anchor)) | g.eq(noise);
    let step = agrees.select(g.tanh(), (*w - *anchor).clamp(-0.5, 0.5));
    *w = if *frozen < 0.25 { *w } else { (*w - *rate * step).max(FLOOR) };
}

/// Too many tables and hyperparameters for any of them to stay in a register on AVX2.
#[adagrad_kernel(block_size = 17)]
fn crowded(
    a: &mut Row,
    b: &mut Row,
    c: &mut Row,
    d: &mut Row,
    e: &mut Row,
    f: &mut Row,
    g: Row,
    p: f32,
    q: f32,
    r: f32,
    s: f32,
    t: f32,
    u: f32,
    v: f32,
    w: f32,
) {
    *a += p * g + (1.0 - p) * *b;
    *b += q * g + (1.0 - q) * *c;
    *c += r * g + (1.0 - r) * *d;
    *d += s * g + (1.0 - s) * *e;
    *e += t * g + (1.0 - t) * *f;
    *f += u * a.mean() + (v * w) * g;
}

#[adagrad_kernel]
#[allow(clippy::manual_swap, reason = "a rule cannot call `swap`")]
fn exchange(first: &mut Row, second: &mut Row, seen: &mut f32, rows: &mut f32, stamp: f32) {
    let kept = *first;
    *first = *second;
    *second = kept;
    *seen = 1.0;
    *rows = stamp;
}

#[adagrad_kernel(block_size = [1, 6, 16, 40])]
fn total(sum: &mut f32, g: Row) {
    *sum = g.sum();
}

#[adagrad_kernel(fast_math, block_size = 32, isa = "avx2")]
fn rmsprop(w: &mut Row, h: &mut Row, g: Row, lr: f32, decay: f32) {
    *h = decay * *h + (1.0 - decay) * g * g;
    *w -= lr * g / (h.sqrt() + 1e-8);
}

#[test]
fn every_variant_equals_its_function() {
    for table in [
        adam::TABLE,
        ftrl::TABLE,
        clipped::TABLE,
        anchored::TABLE,
        crowded::TABLE,
        exchange::TABLE,
        total::TABLE,
        rmsprop::TABLE,
    ] {
        table.verify().unwrap();
    }
}

#[test]
fn the_table_lists_what_was_asked_for() {
    let variants = adam::TABLE.variants();
    assert_eq!((adam::TABLE.name(), variants[variants.len() - 1].isa()), ("adam", "portable"));
    for variant in &variants[..variants.len() - 1] {
        assert!(variant.block_sizes().eq([3, 7, 20, 25, 64]));
        let listing = adam::ASSEMBLY.iter().find(|listing| listing.isa() == variant.isa());
        assert!(listing.unwrap().text().contains(&format!("adam_{}_64:", variant.isa())));
    }
    assert!(rmsprop::ASSEMBLY.iter().all(|listing| listing.isa() != "avx512"));
}

#[test]
fn adam_takes_a_worked_step() {
    for run in [adam::apply, adam::reference] {
        let (mut w, mut m, mut v) = ([1.0, 1.0], [0.0, 2.0], [0.0, 0.0]);
        run(Rows::new(&[1], 1), &mut w, &mut m, &mut v, &[4.0], 0.5, 0.5, 0.75, 0.0).unwrap();
        assert_eq!((w, m, v), ([1.0, 0.25], [0.0, 3.0], [0.0, 4.0]));
    }
}

#[test]
fn a_sum_adds_sixteen_lanes_and_then_halves_them() {
    let sum_of = |row: &[f32]| {
        let mut sum = [f32::NAN];
        total::apply(Rows::new(&[0], row.len()), &mut sum, row).unwrap();
        sum[0]
    };
    // 1 survives only if 1e8 meets its negative first.
    for (large, opposite, expected) in [(0, 16, 1.0), (0, 8, 1.0), (0, 2, 0.0), (0, 1, 0.0)] {
        for width in [40, 41] {
            let mut row = vec![0.0; width];
            (row[large], row[opposite], row[4]) = (1e8, -1e8, 1.0);
            assert_eq!(sum_of(&row), expected, "{opposite} at width {width}");
        }
    }
    for width in [1, 6, 16, 17] {
        assert_eq!(sum_of(&vec![-0.0; width]).to_bits(), 0, "width {width}");
    }
}

#[test]
fn every_option_reaches_the_reference_too() {
    let (width, ids, offsets) = (5, indices(1, 9, 4), [0, 4, 4, 9]);
    let (weights, g, noise) = (numbers(2, 9), numbers(3, 3 * width), numbers(4, 3 * width));
    let (anchor, rates) = (numbers(5, 4 * width), positive(6, 4));
    let rows = Rows::new(&ids, width).bags(&offsets).weights(&weights).coalesce();
    let [found, expected] = [anchored::apply, anchored::reference].map(|run| {
        let mut w = numbers(7, 4 * width);
        run(rows, &mut w, &anchor, &rates, &[1.0; 4], &g, &noise, 0.0).unwrap();
        w
    });
    assert_ne!(found, numbers(7, 4 * width));
    assert_same_bits(&found, &expected, "anchored");
}
