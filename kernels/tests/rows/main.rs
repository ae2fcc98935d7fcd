//! `#[row_kernel]`, through the public interface.

#[path = "../support/counting.rs"]
mod counting;
mod errors;
mod layouts;
mod meaning;
#[path = "../support/mod.rs"]
mod support;

/// Numbers from -1 to 1, the same for the same seed.
fn numbers(seed: u64, len: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| 2.0 * random.f32() - 1.0).collect()
}
