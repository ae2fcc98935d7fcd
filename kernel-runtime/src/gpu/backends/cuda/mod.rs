//! The CUDA backend: streams in each device's primary context.

mod context;
pub(crate) mod driver;

use std::error::Error as _;
use std::ffi::{CStr, c_int, c_void};
use std::sync::{Arc, Mutex};

pub(crate) use context::Context;
use driver::{Driver, Handle, output, unless};
use once_cell::sync::OnceCell;

use crate::gpu::device::Workspace;
use crate::gpu::stream::{Backend, Error, Pool, Priority, Stream, lock};

/// NVIDIA GPUs, through the driver alone.
///
/// Streams live in the primary context, which the CUDA runtime and the libraries on it also use.
/// They do not synchronise with the default stream. CUDA has no priority below its default, so
/// low streams are scheduled like normal ones.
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

/// The CUDA backend's side of a [`Stream`].
#[derive(Debug)]
pub struct CudaQueue {
    context: Context,
    handle: Handle,
    owned: bool,
    pub(crate) workspace: Arc<Mutex<Workspace>>,
}

impl CudaQueue {
    fn call<T>(&self, calls: impl FnOnce(&Driver, Handle) -> Result<T, Error>) -> Result<T, Error> {
        self.context.call(|driver| calls(driver, self.handle))
    }

    /// Reports a sparse update that failed, once.
    pub(crate) fn take_failure(&self) -> Result<(), Error> {
        self.call(|driver, stream| lock(&self.workspace).take_failure(driver, stream))
    }
}

impl Drop for CudaQueue {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: this is the stream's only owner.
            let _ = self.call(|driver, stream| unsafe { driver.cuStreamDestroy_v2(stream) });
        }
    }
}

/// The CUDA backend's side of an [`Event`](crate::gpu::stream::Event).
#[derive(Debug)]
pub struct CudaEvent {
    context: Context,
    handle: Handle,
}

impl Drop for CudaEvent {
    fn drop(&mut self) {
        // SAFETY: this is the event's only owner. The driver keeps it while streams wait for it.
        let _ = self.context.call(|driver| unsafe { driver.cuEventDestroy_v2(self.handle) });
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
        Ok(CudaQueue { context, handle, owned: true, workspace: Arc::default() })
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
        Ok((CudaQueue { context, handle, owned: false, workspace: Arc::default() }, level.into()))
    }

    fn synchronize(&self, queue: &CudaQueue) -> Result<(), Error> {
        // SAFETY: a queue's stream is live.
        queue.call(|cuda, stream| unsafe { cuda.cuStreamSynchronize(stream) })?;
        queue.take_failure()
    }

    fn query(&self, queue: &CudaQueue) -> Result<bool, Error> {
        // SAFETY: a queue's stream is live.
        is_ready(queue.call(|cuda, stream| unsafe { cuda.cuStreamQuery(stream) }))
    }

    fn record(&self, queue: &CudaQueue) -> Result<CudaEvent, Error> {
        queue.call(|cuda, stream| {
            // SAFETY: the pointer is to a local.
            let handle =
                output(|out| unsafe { cuda.cuEventCreate(out, driver::EVENT_DISABLE_TIMING) })?;
            let event = CudaEvent { context: queue.context, handle };
            // SAFETY: both are live, and in the same context.
            unsafe { cuda.cuEventRecord(handle, stream) }.map(|()| event)
        })
    }

    fn wait(&self, queue: &CudaQueue, event: &CudaEvent) -> Result<(), Error> {
        // SAFETY: both are live; the event may be in another context.
        queue.call(|cuda, stream| unsafe { cuda.cuStreamWaitEvent(stream, event.handle, 0) })
    }

    fn synchronize_event(&self, event: &CudaEvent) -> Result<(), Error> {
        // SAFETY: the event is live.
        event.context.call(|cuda| unsafe { cuda.cuEventSynchronize(event.handle) })
    }

    fn query_event(&self, event: &CudaEvent) -> Result<bool, Error> {
        // SAFETY: the event is live.
        is_ready(event.context.call(|cuda| unsafe { cuda.cuEventQuery(event.handle) }))
    }
}

fn is_ready(query: Result<(), Error>) -> Result<bool, Error> {
    Ok(unless(driver::ERROR_NOT_READY, query)?.is_some())
}

impl Stream<'_, Cuda> {
    /// The `CUstream`, to hand to another CUDA library. The caller must not destroy a pooled one.
    pub fn raw(self) -> Result<*mut c_void, Error> {
        self.with_queue(|queue| queue.handle.0)
    }

    /// Makes driver calls on this stream, in its context.
    pub(crate) fn call<T>(
        self,
        calls: impl FnOnce(&Driver, Handle) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.with_queue(|queue| queue.call(calls))?
    }
}
