//! The feature `embeddings`, through the public interface.

#[path = "../support/counting.rs"]
mod counting;
#[cfg(unix)]
#[path = "../support/guard.rs"]
mod guard;
mod lookups;
mod many;
#[cfg(unix)]
mod memory;
mod optimisers;
mod rounding;

/// Numbers from -1 to 1, the same for the same seed.
fn numbers(seed: u64, len: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| 2.0 * random.f32() - 1.0).collect()
}

fn indices(seed: u64, len: usize, rows: usize) -> Vec<usize> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.usize(..rows)).collect()
}

/// Runs `test` in a pool of its own, so that its threads exist on a machine with one core.
fn with_three_threads(test: impl FnOnce() + Send) {
    rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap().install(test);
}
