//! A library of an older edition that renames `kernels`, forbids `unsafe` and exports a kernel.

#![forbid(unsafe_code)]
#![deny(unused, nonstandard_style, clippy::pedantic)]

/// The widest path: the greatest of the least capacities.
#[fast_loops::microkernel(identity = 0, mr = 8, nr = 1, m = 1, n = 1, k = 2)]
#[must_use]
pub fn widest(acc: u32, a: u32, b: u32) -> u32 {
    acc.max(a.min(b))
}

/// Its name is a keyword only in later editions.
#[fast_loops::epilogue(isa = "portable")]
#[must_use]
pub fn gen(x: f32, gen: f32) -> f32 {
    x + gen
}

/// So is its parameter's.
#[fast_loops::adagrad_kernel(isa = "portable")]
pub fn decay(w: &mut fast_loops::Row, gen: f32) {
    *w *= gen;
}
