//! The OpenCL backend: finds the devices, and makes and checks their command queues.

mod context;
mod queue;
mod reports;

use std::ffi::c_void;
use std::sync::Arc;

use cl3::command_queue::{self as queues, get_command_queue_info};
use cl3::device::{self as devices, get_device_info};
use cl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, DLOPEN_RUNTIME_LOAD_FAILED, error_text};
use cl3::ext::{
    CL_QUEUE_PRIORITY_HIGH_KHR, CL_QUEUE_PRIORITY_KHR, CL_QUEUE_PRIORITY_LOW_KHR,
    CL_QUEUE_PRIORITY_MED_KHR,
};
use context::Context;
use once_cell::sync::OnceCell;
pub use queue::{OpenClEvent, OpenClQueue};

use crate::gpu::stream::{Backend, Error, Pool, Priority};

/// The values of `cl_khr_priority_hints`.
const HINTS: [(Priority, u64); 3] = [
    (Priority::Low, CL_QUEUE_PRIORITY_LOW_KHR as u64),
    (Priority::Normal, CL_QUEUE_PRIORITY_MED_KHR as u64),
    (Priority::High, CL_QUEUE_PRIORITY_HIGH_KHR as u64),
];

/// The devices of every OpenCL platform, 1.2 or later, with GPUs numbered first.
///
/// A platform's devices share one context, so buffers and events pass between them. Priorities
/// reach only the devices that advertise `cl_khr_priority_hints`.
#[derive(Debug)]
pub struct OpenCl {
    devices: Vec<Device>,
}

#[derive(Debug)]
struct Device {
    handle: Handle,
    name: String,
    is_gpu: bool,
    takes_hints: bool,
    context: Arc<Context>,
}

/// A device, context, command queue or event.
#[derive(Clone, Copy, Debug)]
struct Handle(*mut c_void);

// SAFETY: only the driver dereferences a handle, and the calls made on these are thread-safe.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl OpenCl {
    /// The process-wide pool, or an error that says what to install.
    pub fn pool() -> Result<&'static Pool<Self>, Error> {
        static POOL: OnceCell<Pool<OpenCl>> = OnceCell::new();
        POOL.get_or_try_init(|| Self::open().map(Pool::new))
    }

    /// The device's product name.
    pub fn device_name(&self, device: usize) -> Result<String, Error> {
        Ok(self.device(device)?.name.clone())
    }

    /// Whether the device advertises `cl_khr_priority_hints`, and so is told of priorities.
    pub fn takes_priority_hints(&self, device: usize) -> Result<bool, Error> {
        Ok(self.device(device)?.takes_hints)
    }

    /// The `cl_device_id`.
    pub fn raw_device(&self, device: usize) -> Result<*mut c_void, Error> {
        Ok(self.device(device)?.handle.0)
    }

    /// The `cl_context` in which to make the device's programs, buffers and external queues. It
    /// is lent, not retained for the caller.
    pub fn raw_context(&self, device: usize) -> Result<*mut c_void, Error> {
        self.device(device)?.context.raw()
    }

    fn device(&self, device: usize) -> Result<&Device, Error> {
        self.devices.get(device).ok_or_else(|| Error::no_device(self, device))
    }

    /// A backend for [`Pool::new`], whose streams and contexts no other code is handed.
    pub fn open() -> Result<Self, Error> {
        let unavailable =
            |reason, remedy| Error::Unavailable { backend: Self::NAME, reason, remedy };
        let platforms = match cl3::platform::get_platform_ids() {
            Err(DLOPEN_RUNTIME_LOAD_FAILED) => {
                let remedy =
                    "install an OpenCL loader (on Debian, ocl-icd-libopencl1) and a driver";
                return Err(unavailable("its library cannot be loaded".into(), remedy));
            }
            Err(CL_PLATFORM_NOT_FOUND_KHR) => Vec::new(),
            listed => listed.map_err(failed("clGetPlatformIDs"))?,
        };
        // One broken driver must not hide the others' devices.
        let (mut devices, mut reason) = (Vec::new(), "no platform has a device".to_owned());
        for platform in platforms {
            match list_devices(platform) {
                Ok(listed) => devices.extend(listed),
                Err(error) => reason = error.to_string(),
            }
        }
        if devices.is_empty() {
            let remedy = "install a driver (on Debian, intel-opencl-icd or pocl-opencl-icd)";
            return Err(unavailable(reason, remedy));
        }
        devices.sort_by_key(|device| !device.is_gpu);
        Ok(Self { devices })
    }

    /// A backend for [`Pool::new`] whose streams are in the caller's `cl_context`, such as a SYCL
    /// queue's. Its devices are the context's, in that order. It retains the context until dropped.
    ///
    /// Errors that the driver reports through the context's callback go to whoever made it.
    ///
    /// # Safety
    ///
    /// `context` must be null, which is an error, or live during the call.
    pub unsafe fn with_context(context: *mut c_void) -> Result<Self, Error> {
        // SAFETY: the caller vouches for the context.
        Ok(Self { devices: describe_devices(unsafe { Context::adopt(context) }?)? })
    }

    /// Takes over one reference to a queue of `device`.
    fn queue(&self, device: usize, raw: *mut c_void, external: bool) -> OpenClQueue {
        OpenClQueue::new(raw, external, Arc::clone(&self.devices[device].context.reports))
    }
}

fn list_devices(platform: *mut c_void) -> Result<Vec<Device>, Error> {
    let handles = devices::get_device_ids(platform, devices::CL_DEVICE_TYPE_ALL);
    let handles = handles.map_err(failed("clGetDeviceIDs"))?.into_iter().map(Handle);
    describe_devices(Context::new(handles.collect()))
}

fn describe_devices(context: Context) -> Result<Vec<Device>, Error> {
    let context = Arc::new(context);
    let describe = |&handle: &Handle| {
        let info = |what| get_device_info(handle.0, what).map_err(failed("clGetDeviceInfo"));
        let extensions = String::from(info(devices::CL_DEVICE_EXTENSIONS)?);
        Ok(Device {
            handle,
            name: info(devices::CL_DEVICE_NAME)?.into(),
            is_gpu: info(devices::CL_DEVICE_TYPE)?.to_ulong() & devices::CL_DEVICE_TYPE_GPU != 0,
            takes_hints: extensions.split_whitespace().any(|name| name == "cl_khr_priority_hints"),
            context: Arc::clone(&context),
        })
    };
    context.devices.iter().map(describe).collect()
}

/// Names the call behind a status code.
fn failed(call: &'static str) -> impl Fn(i32) -> Error {
    move |code| Error::Driver { call, code, description: error_text(code).to_owned() }
}

fn hinted_priority(properties: &[u64]) -> Option<Priority> {
    let pair = properties.chunks_exact(2).find(|pair| pair[0] == CL_QUEUE_PRIORITY_KHR)?;
    HINTS.iter().find(|(_, hint)| *hint == pair[1]).map(|(priority, _)| *priority)
}

impl Backend for OpenCl {
    type Queue = OpenClQueue;
    type Event = OpenClEvent;
    /// A `cl_command_queue`. The pool retains it for as long as it is wrapped.
    type Handle = *mut c_void;

    const NAME: &'static str = "OpenCL";

    fn device_count(&self) -> usize {
        self.devices.len()
    }

    fn create_queue(&self, device: usize, priority: Priority) -> Result<OpenClQueue, Error> {
        let (context, handle) = (self.raw_context(device)?, self.raw_device(device)?);
        let queue = if self.takes_priority_hints(device)? {
            let list = [CL_QUEUE_PRIORITY_KHR, HINTS[priority.kind()].1, 0];
            // SAFETY: the device is in the context, and the list is terminated.
            unsafe { queues::create_command_queue_with_properties(context, handle, list.as_ptr()) }
                .map_err(failed("clCreateCommandQueueWithProperties"))
        } else {
            // SAFETY: the device is in the context. The newer call would need OpenCL 2.0.
            unsafe { queues::create_command_queue(context, handle, 0) }
                .map_err(failed("clCreateCommandQueue"))
        };
        Ok(self.queue(device, queue?, false))
    }

    fn address(handle: &*mut c_void) -> usize {
        handle.addr()
    }

    unsafe fn adopt(
        &self,
        device: usize,
        raw: *mut c_void,
    ) -> Result<(OpenClQueue, Priority), Error> {
        let info =
            |what| get_command_queue_info(raw, what).map_err(failed("clGetCommandQueueInfo"));
        let refuse = |reason| Err(Error::external(device, raw.addr(), reason));
        let flags = info(queues::CL_QUEUE_PROPERTIES)?.to_ulong();
        if flags & queues::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 {
            return refuse("it is out of order");
        }
        if info(queues::CL_QUEUE_CONTEXT)?.to_ptr() != self.raw_context(device)? as isize {
            return refuse(
                "it was not made in the context that `OpenCl::raw_context` gives; \
                 `OpenCl::with_context` makes a backend for another",
            );
        }
        if info(queues::CL_QUEUE_DEVICE)?.to_ptr() != self.raw_device(device)? as isize {
            return refuse("it is on another device");
        }
        // Before OpenCL 3.0 there is no way to ask for a queue's hint.
        let properties = reports::probe(|| info(queues::CL_QUEUE_PROPERTIES_ARRAY)).ok();
        let priority = properties.and_then(|list| hinted_priority(&list.to_vec_ulong()));
        // SAFETY: the caller vouches for the queue.
        unsafe { queues::retain_command_queue(raw) }.map_err(failed("clRetainCommandQueue"))?;
        Ok((self.queue(device, raw, true), priority.unwrap_or_default()))
    }

    fn synchronize(&self, queue: &OpenClQueue) -> Result<(), Error> {
        queue.synchronize()
    }

    fn query(&self, queue: &OpenClQueue) -> Result<bool, Error> {
        queue.query()
    }

    fn record(&self, queue: &OpenClQueue) -> Result<OpenClEvent, Error> {
        queue.mark(None)
    }

    fn wait(&self, queue: &OpenClQueue, event: &OpenClEvent) -> Result<(), Error> {
        queue.mark(Some(event)).map(drop)
    }

    fn synchronize_event(&self, event: &OpenClEvent) -> Result<(), Error> {
        event.synchronize()
    }

    fn query_event(&self, event: &OpenClEvent) -> Result<bool, Error> {
        event.query()
    }
}
