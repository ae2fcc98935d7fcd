//! Tests of the attributes from outside.
//!
//! - `tests/ui/<attribute>/` holds programs that must not compile, each beside its errors.
//!   `TRYBUILD=overwrite cargo test -p ui-tests --test ui` rewrites those.
//! - `tests/valid/` holds odd but valid uses, and random bodies from the build script.

/// Has the manual's examples run as doctests.
#[cfg(doctest)]
#[doc = include_str!("../../docs/kernels.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../docs/complex.md")]
struct Complex;
