//! The peers with a CBLAS interface: OpenBLAS, BLIS and MKL.

use std::ffi::c_int;

use anyhow::{Context, Result};

use super::{Call, Contender, Float, Shape};
use crate::peers::Library;

const ROW_MAJOR: c_int = 101;
const NO_TRANSPOSE: c_int = 111;
const TRANSPOSE: c_int = 112;

type Gemm<T> = unsafe extern "C" fn(
    layout: c_int,
    trans_a: c_int,
    trans_b: c_int,
    m: c_int,
    n: c_int,
    k: c_int,
    alpha: T,
    a: *const T,
    lda: c_int,
    b: *const T,
    ldb: c_int,
    beta: T,
    c: *mut T,
    ldc: c_int,
);

pub struct Blas<T>(Gemm<T>, Library);

/// Each of these peers by name, set to use this many threads.
pub fn blas_libraries(threads: usize) -> Result<[(&'static str, Library); 3]> {
    Ok([
        ("OpenBLAS", Blas::<f32>::openblas(threads)?.1),
        ("BLIS", Blas::<f32>::blis(threads)?.1),
        ("MKL", Blas::<f32>::mkl(threads)?.1),
    ])
}

/// OpenBLAS's product of this shape, on one thread.
pub fn openblas<'a, T: Float>(shape: Shape) -> Result<Call<'a, T>> {
    Blas::openblas(1)?.prepare(shape).context("OpenBLAS declined a shape")
}

impl<T: Float> Blas<T> {
    pub fn openblas(threads: usize) -> Result<Self> {
        let library = Library::open("conda/lib/libopenblas.so.0")?;
        // SAFETY: the signature is that of cblas.h.
        let set_threads: extern "C" fn(c_int) =
            unsafe { library.function("openblas_set_num_threads") }?;
        set_threads(threads.try_into()?);
        Self::of(library)
    }

    pub fn blis(threads: usize) -> Result<Self> {
        let library = Library::open("conda/lib/libblis.so")?;
        // SAFETY: the signature is that of blis.h, where `dim_t` has 64 bits.
        let set_threads: extern "C" fn(i64) =
            unsafe { library.function("bli_thread_set_num_threads") }?;
        set_threads(threads.try_into()?);
        Self::of(library)
    }

    pub fn mkl(threads: usize) -> Result<Self> {
        // MKL asks for OpenMP by name, and must get the copy that oneDNN needs.
        Library::open("conda/lib/libgomp.so.1")?;
        let library = Library::open("mkl/libmkl_rt.so.3")?;
        // SAFETY: the signature is that of mkl_service.h.
        let set_threads: extern "C" fn(c_int) = unsafe { library.function("MKL_Set_Num_Threads") }?;
        set_threads(threads.try_into()?);
        Self::of(library)
    }

    fn of(library: Library) -> Result<Self> {
        // SAFETY: the signature is that of cblas.h, for the type that the letter names.
        Ok(Self(unsafe { library.function(&format!("cblas_{}gemm", T::LETTER)) }?, library))
    }
}

impl<T: Float> Contender<T> for Blas<T> {
    fn prepare<'a>(&self, shape: Shape) -> Option<Call<'a, T>> {
        let gemm = self.0;
        let [ta, tb] =
            [shape.trans_a, shape.trans_b].map(|t| if t { TRANSPOSE } else { NO_TRANSPOSE });
        let [m, n, k, lda, ldb, ldc] = shape.c_sizes();
        let (one, zero) = (T::from(1i16), T::default());
        Some(Call::new(move |operands| {
            let (a, b, c) = operands.pointers(shape);
            // SAFETY: the operands have this shape.
            unsafe { gemm(ROW_MAJOR, ta, tb, m, n, k, one, a, lda, b, ldb, zero, c, ldc) }
        }))
    }
}
