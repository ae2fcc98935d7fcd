//! The part of the CUDA driver API that this crate calls, loaded at run time.
//!
//! It is declared here because `cudarc` picks its CUDA version by mutually exclusive features: a
//! choice of ours would break the build of any program that made another. CI checks these
//! declarations against a mock driver compiled from NVIDIA's `cuda.h`.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr;

use libloading::Library;

use crate::gpu::stream::Error;

/// A context, stream, event, module or function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct Handle(pub(crate) *mut c_void);

// SAFETY: only the driver dereferences a handle, and the driver is thread-safe.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Default for Handle {
    fn default() -> Self {
        Self(ptr::null_mut())
    }
}

pub(crate) type DevicePointer = u64;

pub(crate) const ERROR_NOT_FOUND: c_int = 500;
pub(crate) const ERROR_NOT_READY: c_int = 600;
pub(crate) const STREAM_NON_BLOCKING: c_uint = 1;
pub(crate) const EVENT_DISABLE_TIMING: c_uint = 2;
pub(crate) const CAPTURE_STATUS_NONE: c_int = 0;
pub(crate) const CAPTURE_MODE_RELAXED: c_int = 2;

pub(crate) const DEVICE_CAPABILITY_MAJOR: c_int = 75;
pub(crate) const DEVICE_CAPABILITY_MINOR: c_int = 76;
pub(crate) const DEVICE_MAX_SHARED_BYTES: c_int = 97;

pub(crate) const FUNCTION_MAX_THREADS: c_int = 0;
pub(crate) const FUNCTION_SHARED_BYTES: c_int = 1;
pub(crate) const FUNCTION_LOCAL_BYTES: c_int = 3;
pub(crate) const FUNCTION_REGISTERS: c_int = 4;
pub(crate) const FUNCTION_MAX_DYNAMIC_SHARED_BYTES: c_int = 8;

pub(crate) const JIT_MAX_REGISTERS: c_int = 0;
pub(crate) const JIT_INFO_LOG: c_int = 3;
pub(crate) const JIT_INFO_LOG_BYTES: c_int = 4;
pub(crate) const JIT_ERROR_LOG: c_int = 5;
pub(crate) const JIT_ERROR_LOG_BYTES: c_int = 6;
pub(crate) const JIT_LOG_VERBOSE: c_int = 12;

const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
const EXCHANGE_CAPTURE_MODE: &str = "cuThreadExchangeStreamCaptureMode";

/// Declares [`Driver`], with a method per function that turns its status into a `Result`.
macro_rules! driver {
    ($(fn $name:ident($($argument:ident: $type:ty),*);)*) => {
        /// Each method has the safety contract of the C function of its name.
        #[derive(Debug)]
        #[allow(non_snake_case)]
        pub(crate) struct Driver {
            $($name: unsafe extern "system" fn($($type),*) -> c_int,)*
            error_name: unsafe extern "system" fn(c_int, *mut *const c_char) -> c_int,
            /// Missing before CUDA 10.1.
            exchange_capture_mode: Option<unsafe extern "system" fn(*mut c_int) -> c_int>,
            _library: Library,
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Driver {
            pub(super) fn load() -> Result<Self, libloading::Error> {
                // SAFETY: the library is NVIDIA's driver, whose functions have these signatures.
                // The pointers are stored beside the library that keeps them valid.
                unsafe {
                    let library = Library::new(LIBRARY)?;
                    Ok(Self {
                        $($name: *library.get(stringify!($name))?,)*
                        error_name: *library.get("cuGetErrorName")?,
                        exchange_capture_mode: library.get(EXCHANGE_CAPTURE_MODE).ok().map(|f| *f),
                        _library: library,
                    })
                }
            }

            $(pub(crate) unsafe fn $name(&self, $($argument: $type),*) -> Result<(), Error> {
                // SAFETY: the caller keeps the C function's contract.
                self.check(stringify!($name), unsafe { (self.$name)($($argument),*) })
            })*
        }
    };
}

driver! {
    fn cuInit(flags: c_uint);
    fn cuDriverGetVersion(version: *mut c_int);
    fn cuDeviceGetCount(count: *mut c_int);
    fn cuDeviceGet(device: *mut c_int, ordinal: c_int);
    fn cuDeviceGetName(name: *mut c_char, capacity: c_int, device: c_int);
    fn cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: c_int);
    fn cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    fn cuCtxPushCurrent_v2(context: Handle);
    fn cuCtxPopCurrent_v2(context: *mut Handle);
    fn cuCtxGetStreamPriorityRange(least: *mut c_int, greatest: *mut c_int);

    fn cuStreamCreateWithPriority(stream: *mut Handle, flags: c_uint, priority: c_int);
    fn cuStreamDestroy_v2(stream: Handle);
    fn cuStreamGetCtx(stream: Handle, context: *mut Handle);
    fn cuStreamGetPriority(stream: Handle, priority: *mut c_int);
    fn cuStreamIsCapturing(stream: Handle, status: *mut c_int);
    fn cuStreamQuery(stream: Handle);
    fn cuStreamSynchronize(stream: Handle);
    fn cuStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint);
    fn cuEventCreate(event: *mut Handle, flags: c_uint);
    fn cuEventDestroy_v2(event: Handle);
    fn cuEventQuery(event: Handle);
    fn cuEventRecord(event: Handle, stream: Handle);
    fn cuEventSynchronize(event: Handle);

    fn cuMemAlloc_v2(pointer: *mut DevicePointer, bytes: usize);
    fn cuMemFree_v2(pointer: DevicePointer);
    fn cuMemsetD8Async(to: DevicePointer, byte: u8, bytes: usize, stream: Handle);
    fn cuMemcpyHtoDAsync_v2(to: DevicePointer, from: *const c_void, bytes: usize, stream: Handle);
    fn cuMemcpyDtoHAsync_v2(to: *mut c_void, from: DevicePointer, bytes: usize, stream: Handle);
    fn cuMemcpyDtoDAsync_v2(to: DevicePointer, from: DevicePointer, bytes: usize, stream: Handle);

    fn cuModuleLoadDataEx(
        module: *mut Handle, image: *const c_void,
        count: c_uint, options: *mut c_int, values: *mut *mut c_void
    );
    fn cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    fn cuModuleGetGlobal_v2(
        pointer: *mut DevicePointer, bytes: *mut usize, module: Handle, name: *const c_char
    );
    fn cuFuncGetAttribute(value: *mut c_int, attribute: c_int, function: Handle);
    fn cuFuncSetAttribute(function: Handle, attribute: c_int, value: c_int);
    fn cuLaunchKernel(
        function: Handle,
        grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
        block_x: c_uint, block_y: c_uint, block_z: c_uint,
        shared_bytes: c_uint, stream: Handle, arguments: *mut *mut c_void, extra: *mut *mut c_void
    );
}

impl Driver {
    /// Sets how a capture restricts this thread's calls, and returns the mode that it had.
    pub(super) fn exchange_capture_mode(&self, mut mode: c_int) -> Result<c_int, Error> {
        if let Some(exchange) = self.exchange_capture_mode {
            // SAFETY: the pointer is to a local.
            self.check(EXCHANGE_CAPTURE_MODE, unsafe { exchange(&mut mode) })?;
        }
        Ok(mode)
    }

    fn check(&self, call: &'static str, code: c_int) -> Result<(), Error> {
        if code == 0 {
            return Ok(());
        }
        let mut name = ptr::null();
        // SAFETY: on success the driver points `name` at a static C string.
        let name =
            unsafe { ((self.error_name)(code, &mut name) == 0).then(|| CStr::from_ptr(name)) };
        let description = name.unwrap_or(c"an unknown error").to_string_lossy().into_owned();
        Err(Error::Driver { call, code, description })
    }
}

/// Makes a call that returns its result through a pointer.
pub(crate) fn output<T: Default>(
    call: impl FnOnce(*mut T) -> Result<(), Error>,
) -> Result<T, Error> {
    let mut value = T::default();
    call(&mut value)?;
    Ok(value)
}

/// Turns one expected status code into `None`.
pub(crate) fn unless<T>(expected: c_int, result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Driver { code, .. }) if code == expected => Ok(None),
        other => other.map(Some),
    }
}

/// The answer of a query, which reports unfinished work as an error.
pub(super) fn is_ready(query: Result<(), Error>) -> Result<bool, Error> {
    Ok(unless(ERROR_NOT_READY, query)?.is_some())
}
