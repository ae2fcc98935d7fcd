//! GPU layers: streams, PTX modules and AMD profiling packets. Each is usable on its own.

// Streams and PTX modules.
pub mod backends;
#[cfg(all(feature = "cuda", any(unix, windows)))]
pub mod ptx;
pub mod stream;

// Generated kernels.
#[cfg(all(feature = "cuda", any(unix, windows)))]
pub(crate) mod device;

#[cfg(all(feature = "cuda", any(unix, windows)))]
pub use device::{Epilogue, MatMut, MatRef, Rows};

// Profiling packets.
#[cfg(feature = "amd")]
pub mod aql;
