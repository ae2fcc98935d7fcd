//! Programs that must compile, and compute what their functions do.

mod microkernel;
mod random;
#[path = "../../../kernels/tests/support/mod.rs"]
mod support;
