//! cuBLAS, loaded at run time, as the yardstick for products.

use std::ffi::{c_int, c_void};
use std::ptr;

use kernels::gpu::backends::Cuda;
use kernels::gpu::ptx::Buffer;
use kernels::gpu::stream::Stream;
use libloading::Library;

use crate::Outcome;

const DRIVER: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
const RELEASES: [u32; 3] = [13, 12, 11];
/// Keeps every bit of an `f32`: TF32 is a mode that has to be asked for.
const DEFAULT_MATH: c_int = 0;
const UNTRANSPOSED: c_int = 0;

type Handle = *mut c_void;
/// A matrix is an address on the device and a leading dimension.
#[rustfmt::skip]
type Sgemm = unsafe extern "system" fn(
    Handle, c_int, c_int, c_int, c_int, c_int, &f32, u64, c_int, u64, c_int, &f32, u64, c_int,
) -> c_int;

/// A handle on one stream. cuBLAS works in the thread's current context, so the stream's is
/// current while this exists.
pub struct Cublas {
    handle: Handle,
    library: Library,
    driver: Library,
}

/// Calls a function of one word that returns a status.
///
/// # Safety
///
/// The function has that signature, and accepts the argument.
unsafe fn call<T>(library: &Library, name: &str, argument: T) -> Outcome {
    // SAFETY: the symbol has this signature, and the argument is one that it takes.
    status(name, unsafe { library.get::<unsafe extern "system" fn(T) -> c_int>(name)?(argument) })
}

fn status(name: &str, code: c_int) -> Outcome {
    if code == 0 { Ok(()) } else { Err(format!("{name} failed with status {code}").into()) }
}

impl Cublas {
    /// `None` if no release of the library can be loaded.
    pub fn load(stream: Stream<'_, Cuda>) -> Outcome<Option<Self>> {
        let name = |major| {
            if cfg!(windows) {
                format!("cublas64_{major}.dll")
            } else {
                format!("libcublas.so.{major}")
            }
        };
        type Set<T> = unsafe extern "system" fn(Handle, T) -> c_int;
        // SAFETY: these are NVIDIA's libraries, with the signatures of `cublas_api.h` and `cuda.h`.
        unsafe {
            let Some(library) = RELEASES.iter().find_map(|major| Library::new(name(major)).ok())
            else {
                return Ok(None);
            };
            let driver = Library::new(DRIVER)?;
            call(
                &driver,
                "cuCtxPushCurrent_v2",
                stream.pool().backend().raw_context(stream.device())?,
            )?;
            let mut cublas = Self { handle: ptr::null_mut(), library, driver };
            let Self { handle, library, .. } = &mut cublas;
            call(library, "cublasCreate_v2", &raw mut *handle)?;
            status(
                "cublasSetStream",
                library.get::<Set<Handle>>("cublasSetStream_v2")?(*handle, stream.raw()?),
            )?;
            status(
                "cublasSetMathMode",
                library.get::<Set<c_int>>("cublasSetMathMode")?(*handle, DEFAULT_MATH),
            )?;
            Ok(Some(cublas))
        }
    }

    /// Queues `c = a * b`, for column-major matrices of `side`×`side`.
    pub fn multiply(&self, side: usize, [a, b]: [&Buffer<f32>; 2], c: &mut Buffer<f32>) -> Outcome {
        assert_eq!([a.len(), b.len(), c.len()], [side * side; 3]);
        let (n, plain, [a, b, c]) = (side.try_into()?, UNTRANSPOSED, [a.raw(), b.raw(), c.raw()]);
        // SAFETY: each buffer holds such a matrix, and waits for the device before it is freed.
        status("cublasSgemm", unsafe {
            self.library.get::<Sgemm>("cublasSgemm_v2")?(
                self.handle,
                plain,
                plain,
                n,
                n,
                n,
                &1.0,
                a,
                n,
                b,
                n,
                &0.0,
                c,
                n,
            )
        })
    }
}

impl Drop for Cublas {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again, and `load` pushed the context.
        unsafe {
            if !self.handle.is_null() {
                _ = call(&self.library, "cublasDestroy_v2", self.handle);
            }
            _ = call(&self.driver, "cuCtxPopCurrent_v2", &mut ptr::null_mut::<c_void>());
        }
    }
}
