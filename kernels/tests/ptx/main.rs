//! The PTX backend against the annotated functions.
//!
//! `operations` and `tables` need only Rust. `assembly` needs `ptxas`. `products` and `updates`
//! go through the public calls, so they need a CUDA driver: a real one, or the mock that
//! `.ci/checks/60-gpu` builds, which hands each launch to the interpreter.
//! `external` needs the mock.

#[cfg(feature = "cuda")]
mod assembly;
#[cfg(feature = "cuda")]
mod external;
mod operations;
#[cfg(feature = "cuda")]
mod products;
#[cfg(feature = "cuda")]
mod support;
mod tables;
#[cfg(feature = "cuda")]
mod updates;

use std::fmt::Debug;

use kernels::Listing;

fn module(listings: &[Listing]) -> &'static str {
    listings.iter().find(|listing| listing.isa() == "ptx").expect("a ptx listing").text()
}

/// Compares as text, so that any two NaNs are equal and the two zeros are not.
#[track_caller]
fn assert_same<T: Debug>(found: &[T], expected: &[T], case: impl Debug) {
    assert_eq!(found.len(), expected.len(), "{case:?}");
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert_eq!(format!("{found:?}"), format!("{expected:?}"), "element {at} of {case:?}");
    }
}
