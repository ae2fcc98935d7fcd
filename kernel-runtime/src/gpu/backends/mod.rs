//! The stock [stream backends](super::stream::Backend).
//!
//! [`Host`] needs nothing installed. `Cuda` and `OpenCl`, behind the features `cuda` and `opencl`,
//! load their libraries on first use.

#[cfg(all(feature = "cuda", any(unix, windows)))]
pub(super) mod cuda;
mod host;
#[cfg(all(feature = "opencl", any(unix, windows)))]
mod opencl;

#[cfg(all(feature = "cuda", any(unix, windows)))]
pub use cuda::{Cuda, CudaEvent, CudaQueue};
pub use host::{Host, HostEvent, HostQueue, JobResult};
#[cfg(all(feature = "opencl", any(unix, windows)))]
pub use opencl::{OpenCl, OpenClEvent, OpenClQueue};
