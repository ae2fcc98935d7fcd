//! The CUDA backend and modules against `mock.c`: what the `gpu_check` example cannot provoke on
//! a real GPU. `.ci/checks/60-gpu` builds the mock and puts it on the library path.

mod buffers;
mod capture;
mod modules;
mod streams;

use std::ffi::c_void;
use std::sync::{Mutex, MutexGuard, PoisonError};

use kernel_runtime::gpu::backends::Cuda;
use kernel_runtime::gpu::ptx::{Function, Module, Options};
use kernel_runtime::gpu::stream::Pool;
use libloading::Library;

/// The mock supplies the body: `x[i] = 3 * x[i] + add`.
const STEP: &str = ".version 7.0\n.target sm_75\n.address_size 64\n\
    .visible .entry step(.param .u64 x, .param .u32 add, .param .u32 n) { ret; }\n";

/// The mock driver, held by one test at a time, since any test's wait runs all pending work.
struct Mock {
    pool: &'static Pool<Cuda>,
    library: Library,
    _turn: MutexGuard<'static, ()>,
}

impl Mock {
    fn take() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let pool = Cuda::pool().unwrap();
        assert_eq!(pool.backend().device_name(1).unwrap(), "Mock GPU 1");
        // SAFETY: the pool has loaded it already.
        Self { pool, library: unsafe { Library::new("libcuda.so.1") }.unwrap(), _turn }
    }

    fn live_bytes(&self, device: i32) -> usize {
        // SAFETY: this is its signature in `mock.c`.
        unsafe { self.library.get::<extern "C" fn(i32) -> usize>("mock_live_bytes") }.unwrap()(
            device,
        )
    }

    fn foreign_stream(&self, device: i32) -> *mut c_void {
        type Create = extern "C" fn(i32) -> *mut c_void;
        // SAFETY: this is its signature in `mock.c`.
        unsafe { self.library.get::<Create>("mock_foreign_stream") }.unwrap()(device)
    }

    /// Captures `stream` during `work`. Returns the graph's nodes, or `None` if the capture broke.
    fn capture(&self, stream: *mut c_void, work: impl FnOnce()) -> Option<u32> {
        // SAFETY: these are their signatures in `mock.c`.
        let (begin, end) = unsafe {
            let begin = self.library.get::<extern "C" fn(*mut c_void)>("mock_begin_capture");
            (begin, self.library.get::<extern "C" fn(*mut c_void) -> i32>("mock_end_capture"))
        };
        begin.unwrap()(stream);
        work();
        end.unwrap()(stream).try_into().ok()
    }

    fn context_depth(&self) -> i32 {
        // SAFETY: this is its signature in `mock.c`.
        unsafe { self.library.get::<extern "C" fn() -> i32>("mock_context_depth") }.unwrap()()
    }
}

fn step(device: usize) -> Function {
    Module::load(device, STEP, &Options::new().driver_jit()).unwrap().function("step").unwrap()
}

fn message<T: std::fmt::Debug, E: ToString>(result: Result<T, E>) -> String {
    result.unwrap_err().to_string()
}
