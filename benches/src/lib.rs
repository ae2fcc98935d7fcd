//! Races between `kernels` and other libraries, and the parts that every race shares.
//!
//! A race loads its [`peers`], wraps each call in a [`timing::Entry`], and hands the speeds to a
//! [`report::Table`]. `benches/run` installs the peers and starts one.

pub mod buffer;
pub mod gemm;
mod neighbours;
pub mod peak;
pub mod peers;
pub mod quant;
pub mod report;
pub mod sparse;
pub mod timing;
