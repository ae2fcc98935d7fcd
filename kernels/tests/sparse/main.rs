//! Sparse updates and lookups, through the public interface.

mod coalesce;
mod errors;
mod layer;
#[cfg(unix)]
mod memory;
mod roots;
mod rules;
mod stock;
mod stored;
#[path = "../support/mod.rs"]
mod support;

/// The other tests run the selected variant. `verify` has covered the rest only on good input.
#[test]
fn the_lower_isas_pass_too() {
    let variants = kernels::Adagrad::new(1.0).table().variants();
    for variant in variants.iter().filter(|variant| variant.can_run()).skip(1) {
        let tests = ["errors::", "memory::", "roots::a_fast", "stock::every_setting"];
        support::child::run_tests(&tests, &[("KERNELS_ISA", variant.isa())]);
    }
}

/// Numbers from -1 to 1, the same for the same seed.
fn numbers(seed: u64, len: usize) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| 2.0 * random.f32() - 1.0).collect()
}

fn positive(seed: u64, len: usize) -> Vec<f32> {
    numbers(seed, len).into_iter().map(f32::abs).collect()
}

fn indices(seed: u64, len: usize, rows: usize) -> Vec<i32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| random.usize(..rows) as i32).collect()
}

#[track_caller]
fn assert_same_bits(found: &[f32], expected: &[f32], case: impl std::fmt::Debug) {
    assert_eq!(found.len(), expected.len(), "{case:?}");
    for (at, (x, y)) in found.iter().zip(expected).enumerate() {
        let is_same = x.to_bits() == y.to_bits() || (x.is_nan() && y.is_nan());
        assert!(is_same, "{case:?}: element {at} is {x:e} and not {y:e}");
    }
}

/// Runs `test` in a pool of its own, so that its threads exist on a machine with one core.
fn with_four_threads(test: impl FnOnce() + Send) {
    rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap().install(test);
}
