//! The C interface that `include/kernels.h` declares.

mod blas;
mod exports;
mod failure;
mod sparse;
mod threads;
mod xerbla;
