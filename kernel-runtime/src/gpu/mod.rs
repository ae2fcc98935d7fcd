//! GPU layers: streams, PTX modules and AMD profiling packets. Each is usable on its own.

// Streams and PTX modules.
pub mod backends;
pub mod stream;

// Profiling packets.
#[cfg(feature = "amd")]
pub mod aql;
