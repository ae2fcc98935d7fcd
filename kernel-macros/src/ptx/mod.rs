//! The backend for NVIDIA GPUs: from a source graph to the text of a PTX module.
//!
//! PTX is scalar, has every operation of the graph and leaves registers to `ptxas`, so this path
//! needs no `legalize`, `ir` or `regalloc`. [`code`] and [`reg`] write instructions, [`scalar`]
//! lowers a graph, and [`gemm`], [`sparse`] and [`epilogue`] are the schedules. [`module`] puts
//! one into an expansion, and the runtime's `gpu::device` launches it.

mod cast;
mod code;
pub mod epilogue;
pub mod gemm;
mod module;
mod reg;
mod scalar;
pub mod sparse;
#[cfg(test)]
mod tests;

pub use module::Module;
