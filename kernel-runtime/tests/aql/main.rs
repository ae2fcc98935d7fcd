//! AMD profiling packets, through their public interface.

mod catalogue;
mod digests;
mod fuzz;
mod hsa;
mod memory;
mod recordings;
mod sets;
mod support;
mod trace;
