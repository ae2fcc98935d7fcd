//! Programs that must compile, and compute what their functions do.

mod adagrad_kernel;
mod advice;
mod bodies;
mod facade;
mod helpers;
mod language;
mod large;
mod methods;
mod microkernel;
mod random;
#[path = "../../../kernels/tests/support/mod.rs"]
mod support;
