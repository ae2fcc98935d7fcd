//! Views of matrices in slices. Each is checked once, when it is made.

mod batch;
#[cfg(feature = "ndarray")]
mod ndarray;
mod raw;
mod shared;
mod unique;

pub use batch::{BatchMut, BatchRef};
pub use raw::Raw;
pub use shared::MatRef;
pub use unique::MatMut;
