//! What the races of sparse Adagrad share: FBGEMM's kernels, and the indices that they are fed.

mod bound;
mod fbgemm;
mod workload;

pub use bound::{Instructions, Traffic};
pub use fbgemm::{Fbgemm, Settings};
pub use workload::{Distribution, IndexStream};
