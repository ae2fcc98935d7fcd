//! A user's crate, written against release 0.1.0. It is never edited: see `.ci/released/README.md`.
//!
//! It asserts only what that release's manual promised. Sums that may be reordered are of small
//! whole numbers, so every order gives the same result. Types are left to inference on purpose.

#![deny(unsafe_code)]

extern crate kernels;

#[cfg(test)]
mod tests {
    mod amd;
    mod bodies;
    mod cuda;
    mod environment;
    mod epilogue;
    mod gemm;
    mod inference;
    mod microkernel;
    mod sparse;
    mod streams;
    mod traits;
    mod views;

    type Outcome = Result<(), Box<dyn std::error::Error>>;

    /// The ISAs that a kernel has assembly for, sorted and without repeats.
    fn isas(listings: &'static [kernels::Listing]) -> Vec<&'static str> {
        let isas: std::collections::BTreeSet<_> = listings.iter().map(|it| it.isa()).collect();
        isas.into_iter().collect()
    }
}
