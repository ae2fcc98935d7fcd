//! Threaded products and sparse updates from many callers at once, for a second or for
//! `KERNELS_SOAK_SECONDS`. Every result is checked, and memory must level off.

#[path = "support/counting.rs"]
mod counting;

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, thread};

use counting::HELD;
use fastrand::Rng;
use kernels::{Adagrad, Gemm, MatMut, MatRef, Rows, pool};

const CALLERS: u64 = 8;
/// For rayon's queues, which grow a little and keep it.
const SLACK: usize = 256 << 10;

/// Small whole numbers, whose sums are exact in any order.
fn integers(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| f32::from(rng.i8(-3..=3))).collect()
}

fn multiply(rng: &mut Rng) {
    let [m, n, k] = [(); 3].map(|()| {
        let most = 1 << rng.u8(2..=10);
        rng.usize(1..=most)
    });
    let (a, b) = (integers(rng, m * k), integers(rng, k * n));
    let mut view = |slice, rows, cols| {
        let layout = if rng.bool() { MatRef::row_major } else { MatRef::col_major };
        layout(slice, rows, cols).unwrap()
    };
    let (a, b) = (view(&a[..], m, k), view(&b[..], k, n));
    let [mut alone, mut shared] = [(); 2].map(|()| vec![1.0f32; m * n]);
    let beta = f32::from(rng.u8(0..2));
    for (c, threads) in [(&mut alone, 1), (&mut shared, 64)] {
        Gemm::new(a, b)
            .beta(beta)
            .threads(threads)
            .run(MatMut::row_major(c, m, n).unwrap())
            .unwrap();
    }
    assert!(alone == shared, "{m}×{n}×{k}");
    for (i, j) in (0..16).map(|_| (rng.usize(..m), rng.usize(..n))) {
        let sum: f32 = (0..k).map(|p| a.get(i, p).unwrap() * b.get(p, j).unwrap()).sum();
        assert_eq!(shared[i * n + j], sum + beta, "({i}, {j}) of {m}×{n}×{k}");
    }
}

fn update(rng: &mut Rng) {
    let (rows, width, count) = (rng.usize(1..500), rng.usize(1..150), rng.usize(1..4000));
    let indices: Vec<i64> = (0..count).map(|_| rng.i64(0..rows as i64)).collect();
    let grads = integers(rng, count * width);
    let [mut w, mut h, mut expected_w, mut expected_h] =
        [(); 4].map(|()| vec![1.0f32; rows * width]);
    Adagrad::new(0.5)
        .eps(0.0)
        .apply(Rows::new(&indices, width).threads(64), &mut w, &mut h, &grads)
        .unwrap();
    for (&index, grads) in indices.iter().zip(grads.chunks(width)) {
        for (at, g) in (index as usize * width..).zip(grads) {
            expected_h[at] += g * g;
            expected_w[at] -= 0.5 * g / expected_h[at].sqrt();
        }
    }
    assert!(w == expected_w && h == expected_h, "{count} updates of {rows}×{width}");
}

/// Returns the calls that were made, and the bytes that are still held.
fn crowd(first_seed: u64, time: Duration) -> (usize, usize) {
    let end = Instant::now() + time;
    let call = |seed| {
        let (rng, mut calls) = (&mut Rng::with_seed(seed), 0);
        while calls == 0 || Instant::now() < end {
            multiply(rng);
            update(rng);
            calls += 3;
        }
        calls
    };
    let calls = thread::scope(|scope| {
        let callers: Vec<_> = (first_seed..first_seed + CALLERS)
            .map(|seed| scope.spawn(move || call(seed)))
            .collect();
        callers.into_iter().map(|caller| caller.join().unwrap()).sum()
    });
    let bound = (16 << 20) * thread::available_parallelism().unwrap().get();
    assert!(pool::idle_bytes() <= bound);
    pool::release();
    (calls, HELD.load(Relaxed))
}

#[test]
fn many_callers_get_right_results_and_memory_levels_off() {
    let seconds = env::var("KERNELS_SOAK_SECONDS").map_or(1, |text| text.parse().unwrap());
    let tenth = Duration::from_secs(seconds) / 10;
    // Rayon's own threads are started here, and not at some later point.
    rayon::broadcast(|_| ());
    let (_, warm) = crowd(0, tenth);
    let (calls, after) = crowd(CALLERS, 9 * tenth);
    println!("{calls} calls; {warm} bytes held before them and {after} after");
    assert!(after < warm + SLACK, "{warm} bytes grew to {after}");
}
