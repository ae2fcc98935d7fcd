//! Compiles PTX with `ptxas` or the driver, loads it, and launches its kernels on pooled streams.
//!
//! [`Ptxas`] and [`rewrite`] need no GPU. [`Module`], [`Function`] and [`Buffer`] need NVIDIA's
//! driver, and no toolkit.
//!
//! ```no_run
//! # use kernel_runtime::gpu;
//! use gpu::backends::Cuda;
//! use gpu::ptx::{Buffer, Launch, Module, Options};
//!
//! # let source = "";
//! let stream = Cuda::pool()?.current_stream()?;
//! let scale = Module::load(stream.device(), source, &Options::new())?.function("scale")?;
//! let x = Buffer::from_slice(stream, &[1.0f32, 2.0, 3.0])?;
//! // SAFETY: `scale(x, factor, n)` touches only the first `n` floats of `x`.
//! unsafe { scale.launch(stream, Launch::linear(1, 32), &[&x, &2.0f32, &3u32]) }?;
//! assert_eq!(x.to_vec(stream)?, [2.0, 4.0, 6.0]);
//! # Ok::<(), gpu::ptx::Error>(())
//! ```

mod buffer;
mod cubin;
mod error;
#[cfg(test)]
mod fuzz;
mod header;
mod launch;
mod loader;
mod locate;
mod module;
mod options;
mod process;
mod ptxas;
mod registers;
mod signature;
mod target;
mod text;
mod version;

pub use buffer::Buffer;
pub(crate) use buffer::same_device;
/// Plain data, which may be copied to and from a device as bytes.
pub use bytemuck::Pod;
pub use cubin::{Cubin, Entry};
pub use error::{CompileError, Compiler, Error};
pub use header::{Header, rewrite};
pub use launch::{Argument, Function, Launch};
pub use module::Module;
pub use options::Options;
pub use ptxas::Ptxas;
pub use target::Target;
pub use version::{CudaRelease, PtxVersion};
