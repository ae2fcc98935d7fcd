//! Kernels, and the checks made before one is launched.

use std::ffi::c_int;
use std::ptr;

use super::buffer::same_device;
use super::{Buffer, Error, Pod};
use crate::gpu::backends::Cuda;
use crate::gpu::backends::cuda::driver::{self, Handle, output};
use crate::gpu::stream::Stream;

/// The shared memory that a block may use without asking for more.
const DEFAULT_SHARED_LIMIT: u32 = 48 * 1024;
/// The same on every GPU since sm_30.
const GRID_LIMITS: [u32; 3] = [(1 << 31) - 1, 65535, 65535];
const BLOCK_LIMITS: [u32; 3] = [1024, 1024, 64];

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
}

impl Launch {
    /// Blocks per grid and threads per block, along x, y and z.
    pub const fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self { grid, block, shared_bytes: 0 }
    }

    /// `blocks` blocks of `threads` threads, along x.
    pub const fn linear(blocks: u32, threads: u32) -> Self {
        Self::new([blocks, 1, 1], [threads, 1, 1])
    }

    /// Gives each block this much dynamic shared memory, up to the device's limit.
    #[must_use]
    pub const fn shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }
}

/// A kernel's argument: a [`Buffer`], passed as its address, or a [`Pod`] value.
pub trait Argument: sealed::Argument {}

impl<T: sealed::Argument> Argument for T {}

mod sealed {
    pub trait Argument {
        fn bytes(&self) -> &[u8];

        fn home(&self) -> Option<usize> {
            None
        }
    }
}

impl<T: Pod> sealed::Argument for T {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }
}

impl<T: Pod> sealed::Argument for Buffer<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(&self.pointer)
    }

    fn home(&self) -> Option<usize> {
        Some(self.device())
    }
}

/// A kernel of a loaded [`Module`](super::Module).
#[derive(Clone, Copy, Debug)]
pub struct Function {
    device: usize,
    handle: Handle,
    name: &'static str,
    /// Their sizes, where the source shows them.
    parameters: Option<&'static [usize]>,
    registers: u32,
    local_bytes: u32,
    shared_bytes: u32,
    max_threads: u32,
    max_dynamic_shared_bytes: u32,
}

impl Function {
    pub(super) fn new(
        device: usize,
        handle: Handle,
        name: &'static str,
        parameters: Option<&'static [usize]>,
    ) -> Result<Self, Error> {
        let backend = Cuda::pool()?.backend();
        let context = backend.context(device)?;
        let attribute = |which| {
            // SAFETY: the function's module is never unloaded.
            let value = context
                .call(|cuda| output(|out| unsafe { cuda.cuFuncGetAttribute(out, which, handle) }));
            value.map(c_int::cast_unsigned)
        };
        let shared_bytes = attribute(driver::FUNCTION_SHARED_BYTES)?;
        // GPUs before sm_70 may report 0 here.
        let shared_limit = backend.attribute(device, driver::DEVICE_MAX_SHARED_BYTES)?;
        Ok(Self {
            device,
            handle,
            name,
            parameters,
            registers: attribute(driver::FUNCTION_REGISTERS)?,
            local_bytes: attribute(driver::FUNCTION_LOCAL_BYTES)?,
            shared_bytes,
            max_threads: attribute(driver::FUNCTION_MAX_THREADS)?,
            max_dynamic_shared_bytes: shared_limit
                .max(DEFAULT_SHARED_LIMIT)
                .saturating_sub(shared_bytes),
        })
    }

    /// The name after `.entry`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Registers per thread.
    pub fn registers(&self) -> u32 {
        self.registers
    }

    /// Bytes of local memory per thread, spills included.
    pub fn local_bytes(&self) -> u32 {
        self.local_bytes
    }

    /// Bytes of static shared memory per block.
    pub fn shared_bytes(&self) -> u32 {
        self.shared_bytes
    }

    /// The most threads that a block can have.
    pub fn max_threads(&self) -> u32 {
        self.max_threads
    }

    /// The most dynamic shared memory that a block can have, in bytes.
    pub fn max_dynamic_shared_bytes(&self) -> u32 {
        self.max_dynamic_shared_bytes
    }

    /// Starts the kernel on `stream`, without waiting. A grid of no blocks does nothing.
    ///
    /// The shape, the devices, and the number and sizes of the arguments are checked first. The
    /// arguments may be dropped at once. A fault in the kernel surfaces at the next synchronise.
    ///
    /// # Safety
    ///
    /// With this shape and these arguments, the kernel must touch only memory that it is entitled
    /// to. Sizes go unchecked if a parameter is a vector, a texture or an array whose length is
    /// not one decimal number; the arguments must then match.
    pub unsafe fn launch(
        &self,
        stream: Stream<'_, Cuda>,
        shape: Launch,
        arguments: &[&dyn Argument],
    ) -> Result<(), Error> {
        same_device("function", self.device, stream)?;
        let mut homes = arguments.iter().filter_map(|argument| argument.home());
        homes.try_for_each(|device| same_device("buffer", device, stream))?;
        self.check_arguments(arguments)
            .and_then(|()| self.check_shape(shape))
            .map_err(|reason| Error::Launch { entry: self.name.to_owned(), reason })?;
        if shape.grid.contains(&0) {
            return Ok(());
        }

        let pointer = |argument: &&dyn Argument| argument.bytes().as_ptr().cast_mut().cast();
        let mut pointers: Vec<_> = arguments.iter().map(pointer).collect();
        let Launch { grid: [gx, gy, gz], block: [bx, by, bz], shared_bytes: shared } = shape;
        Ok(stream.call(|cuda, queue| {
            if self.shared_bytes + shared > DEFAULT_SHARED_LIMIT {
                // Always the maximum, so that racing launches cannot lower each other's limit.
                let (which, most) =
                    (driver::FUNCTION_MAX_DYNAMIC_SHARED_BYTES, self.max_dynamic_shared_bytes);
                // SAFETY: the function's module is never unloaded.
                unsafe { cuda.cuFuncSetAttribute(self.handle, which, most.cast_signed()) }?;
            }
            let (list, extra) = (pointers.as_mut_ptr(), ptr::null_mut());
            // SAFETY: the driver copies one checked argument per parameter before it returns, and
            // the caller vouches for the kernel.
            unsafe {
                cuda.cuLaunchKernel(self.handle, gx, gy, gz, bx, by, bz, shared, queue, list, extra)
            }
        })?)
    }

    fn check_arguments(&self, arguments: &[&dyn Argument]) -> Result<(), String> {
        let given = arguments.iter().map(|argument| argument.bytes().len());
        match self.parameters {
            Some(taken) if !given.clone().eq(taken.iter().copied()) => Err(format!(
                "it takes arguments of {taken:?} bytes, not {:?}",
                Vec::from_iter(given)
            )),
            _ => Ok(()),
        }
    }

    fn check_shape(&self, Launch { grid, block, shared_bytes }: Launch) -> Result<(), String> {
        for (what, shape, limits) in [("grid", grid, GRID_LIMITS), ("block", block, BLOCK_LIMITS)] {
            if shape.iter().zip(limits).any(|(&extent, limit)| extent > limit) {
                return Err(format!("the {what} {shape:?} exceeds {limits:?}"));
            }
        }
        let (threads, most) = (block.iter().product::<u32>(), self.max_threads);
        if !(1..=most).contains(&threads) {
            return Err(format!("the block {block:?} has {threads} threads, not 1 to {most}"));
        }
        let most = self.max_dynamic_shared_bytes;
        if shared_bytes > most {
            return Err(format!("{shared_bytes} bytes of dynamic shared memory exceed {most}"));
        }
        Ok(())
    }
}
