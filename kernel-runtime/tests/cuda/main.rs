//! The CUDA backend and modules against `mock.c`: what the `gpu_check` example cannot provoke on
//! a real GPU. `.ci/checks/60-gpu` builds the mock and puts it on the library path.

mod buffers;
mod modules;
mod streams;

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
