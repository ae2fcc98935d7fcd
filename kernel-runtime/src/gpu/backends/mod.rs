//! The stock [stream backends](super::stream::Backend).
//!
//! [`Host`] needs nothing installed. `Cuda` and `OpenCl`, behind the features `cuda` and `opencl`,
//! load their libraries on first use.

mod host;

pub use host::{Host, HostEvent, HostQueue, JobResult};
