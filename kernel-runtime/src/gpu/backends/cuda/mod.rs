//! The CUDA backend: streams in each device's primary context.

mod context;
pub(crate) mod driver;
mod event;
mod queue;
mod reclaim;

use std::error::Error as _;
use std::ffi::{CStr, c_int, c_void};

pub(crate) use context::Context;
use driver::{Driver, Handle, is_ready, output};
pub use event::CudaEvent;
use once_cell::sync::OnceCell;
pub use queue::CudaQueue;

use crate::gpu::stream::{Backend, Error, Pool, Priority};

/// NVIDIA GPUs, through the driver alone.
///
/// Streams live in the primary context, which the CUDA runtime and the libraries on it also use.
/// They do not synchronise with the default stream. CUDA has no priority below its default, so
/// low streams are scheduled like normal ones.
///
/// While a stream is being captured into a graph, it takes launches, products, copies on the device
/// and events. Any other call on it is an [`Error::Capturing`], and leaves the capture intact.
#[derive(Debug)]
pub struct Cuda {
    driver: &'static Driver,
    devices: Box<[Device]>,
}

#[derive(Debug)]
struct Device {
    handle: c_int,
    /// Made on first use, since a context takes device memory.
    context: OnceCell<Context>,
}

impl Cuda {
    /// The process-wide pool, or an error that says what to install.
    pub fn pool() -> Result<&'static Pool<Self>, Error> {
        static POOL: OnceCell<Pool<Cuda>> = OnceCell::new();
        POOL.get_or_try_init(|| Self::open().map(Pool::new))
    }

    /// A backend for [`Pool::new`], whose streams no other code is handed. Modules and buffers
    /// work with any pool's streams.
    pub fn open() -> Result<Self, Error> {
        static DRIVER: OnceCell<Driver> = OnceCell::new();
        let unavailable =
            |reason, remedy| Error::Unavailable { backend: Self::NAME, reason, remedy };
        let no_gpu = |reason| unavailable(reason, "check that `nvidia-smi` lists a GPU");

        let driver = DRIVER.get_or_try_init(Driver::load).map_err(|error| {
            let reason = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            unavailable(reason, "install NVIDIA's driver, for CUDA 10.0 or later")
        })?;
        // SAFETY: 0 is the only valid flag.
        unsafe { driver.cuInit(0) }.map_err(|error| no_gpu(error.to_string()))?;
        // SAFETY: the pointer is to a local.
        let count = output(|count| unsafe { driver.cuDeviceGetCount(count) })?;
        if count == 0 {
            return Err(no_gpu("the driver finds no device".into()));
        }
        let devices = (0..count).map(|ordinal| {
            // SAFETY: the pointer is to a local.
            let handle = output(|device| unsafe { driver.cuDeviceGet(device, ordinal) })?;
            Ok(Device { handle, context: OnceCell::new() })
        });
        Ok(Self { driver, devices: devices.collect::<Result<_, Error>>()? })
    }

    /// The device's product name.
    pub fn device_name(&self, device: usize) -> Result<String, Error> {
        let mut name = [0u8; 256];
        let (handle, capacity) = (self.device(device)?.handle, name.len() as c_int - 1);
        // SAFETY: `name` is longer than `capacity`.
        unsafe { self.driver.cuDeviceGetName(name.as_mut_ptr().cast(), capacity, handle) }?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    /// The device's primary `CUcontext`.
    pub fn raw_context(&self, device: usize) -> Result<*mut c_void, Error> {
        Ok(self.context(device)?.handle.0)
    }

    /// The driver's CUDA release, as 1000 × major + 10 × minor.
    pub(crate) fn driver_version(&self) -> Result<u32, Error> {
        // SAFETY: the pointer is to a local.
        output(|version| unsafe { self.driver.cuDriverGetVersion(version) })
            .map(c_int::cast_unsigned)
    }

    pub(crate) fn attribute(&self, device: usize, attribute: c_int) -> Result<u32, Error> {
        let handle = self.device(device)?.handle;
        // SAFETY: the pointer is to a local.
        let value =
            output(|out| unsafe { self.driver.cuDeviceGetAttribute(out, attribute, handle) });
        value.map(c_int::cast_unsigned)
    }

    pub(crate) fn context(&self, device: usize) -> Result<Context, Error> {
        let (Device { handle, context }, driver) = (self.device(device)?, self.driver);
        let retain = || {
            // SAFETY: the pointer is to a local.
            let retained = output(|out| unsafe { driver.cuDevicePrimaryCtxRetain(out, *handle) });
            retained.map(|handle| Context { driver, handle })
        };
        context.get_or_try_init(retain).copied()
    }

    fn device(&self, device: usize) -> Result<&Device, Error> {
        self.devices.get(device).ok_or_else(|| Error::no_device(self, device))
    }
}

impl Backend for Cuda {
    type Queue = CudaQueue;
    type Event = CudaEvent;
    /// A `CUstream`.
    type Handle = *mut c_void;

    const NAME: &'static str = "CUDA";
    const ALIASES: &'static [(usize, &'static str)] = &[
        (0, "the default stream of whichever context is current"),
        (1, "CU_STREAM_LEGACY, a different stream in each context"),
        (2, "CU_STREAM_PER_THREAD, a different stream on each thread"),
    ];

    fn device_count(&self) -> usize {
        self.devices.len()
    }

    fn create_queue(&self, device: usize, priority: Priority) -> Result<CudaQueue, Error> {
        let context = self.context(device)?;
        let handle = context.call(|cuda| {
            let (mut least, mut greatest) = (0, 0);
            // SAFETY: the pointers are to locals.
            unsafe { cuda.cuCtxGetStreamPriorityRange(&mut least, &mut greatest) }?;
            let level = match priority {
                Priority::Low => least,
                Priority::Normal => 0,
                Priority::High => greatest,
            };
            let flags = driver::STREAM_NON_BLOCKING;
            // SAFETY: the pointer is to a local.
            output(|stream| unsafe { cuda.cuStreamCreateWithPriority(stream, flags, level) })
        })?;
        // SAFETY: the stream is new, and only the result destroys it.
        Ok(unsafe { CudaQueue::new(context, handle, true) })
    }

    fn address(handle: &*mut c_void) -> usize {
        handle.addr()
    }

    unsafe fn adopt(
        &self,
        device: usize,
        raw: *mut c_void,
    ) -> Result<(CudaQueue, Priority), Error> {
        let (context, handle) = (self.context(device)?, Handle(raw));
        // Every CUDA stream is in order, and a context is on one device.
        let level = context.call(|cuda| {
            // SAFETY: the caller vouches for the stream.
            if output(|out| unsafe { cuda.cuStreamGetCtx(handle, out) })? != context.handle {
                let reason = "it is not in that device's primary context";
                return Err(Error::external(device, raw.addr(), reason));
            }
            // SAFETY: as above.
            output(|level| unsafe { cuda.cuStreamGetPriority(handle, level) })
        })?;
        // SAFETY: the stream is in this context, and the caller keeps it live.
        Ok((unsafe { CudaQueue::new(context, handle, false) }, level.into()))
    }

    fn release(&self, queue: &CudaQueue) -> Result<(), Error> {
        queue.take_failure()
    }

    fn synchronize(&self, queue: &CudaQueue) -> Result<(), Error> {
        queue.check_not_capturing("wait")?;
        // SAFETY: a queue's stream is live.
        queue.inspect(|cuda, stream| unsafe { cuda.cuStreamSynchronize(stream) })?;
        queue.take_failure()
    }

    fn query(&self, queue: &CudaQueue) -> Result<bool, Error> {
        queue.check_not_capturing("query progress")?;
        // SAFETY: a queue's stream is live.
        is_ready(queue.inspect(|cuda, stream| unsafe { cuda.cuStreamQuery(stream) }))
    }

    fn record(&self, queue: &CudaQueue) -> Result<CudaEvent, Error> {
        // SAFETY: a queue's stream is live, and in its context.
        unsafe { CudaEvent::record(queue.context, queue.lend()) }
    }

    fn wait(&self, queue: &CudaQueue, event: &CudaEvent) -> Result<(), Error> {
        // SAFETY: both are live; the event may be in another context.
        queue.context.call(|cuda| unsafe { cuda.cuStreamWaitEvent(queue.lend(), event.handle, 0) })
    }

    fn synchronize_event(&self, event: &CudaEvent) -> Result<(), Error> {
        event.synchronize()
    }

    fn query_event(&self, event: &CudaEvent) -> Result<bool, Error> {
        event.has_passed()
    }
}
