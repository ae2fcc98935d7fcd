//! What the races of sparse Adagrad share: FBGEMM's kernels, and the indices that they are fed.

mod fbgemm;
mod workload;

pub use fbgemm::{Fbgemm, Settings};
pub use workload::{Distribution, IndexStream};
