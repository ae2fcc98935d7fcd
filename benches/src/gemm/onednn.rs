//! oneDNN's row-major GEMM, which exists for f32 alone.

use std::ffi::c_int;

use anyhow::Result;

use super::{Call, Contender, Float, Shape};
use crate::peers::Library;

type Gemm<T> = unsafe extern "C" fn(
    trans_a: u8,
    trans_b: u8,
    m: i64,
    n: i64,
    k: i64,
    alpha: T,
    a: *const T,
    lda: i64,
    b: *const T,
    ldb: i64,
    beta: T,
    c: *mut T,
    ldc: i64,
) -> c_int;

pub struct OneDnn<T>(Gemm<T>);

impl<T: Float> OneDnn<T> {
    pub fn load(threads: usize) -> Result<Self> {
        let library = Library::open("conda/lib/libdnnl.so")?;
        // SAFETY: the signature is that of omp.h.
        let set_threads: extern "C" fn(c_int) = unsafe { library.function("omp_set_num_threads") }?;
        set_threads(threads.try_into()?);
        // SAFETY: the signature is that of dnnl.h, for the type that the letter names.
        Ok(Self(unsafe { library.function(&format!("dnnl_{}gemm", T::LETTER)) }?))
    }
}

impl<T: Float> Contender<T> for OneDnn<T> {
    fn prepare<'a>(&self, shape: Shape) -> Option<Call<'a, T>> {
        let gemm = self.0;
        let [ta, tb] = shape.letters();
        let [m, n, k, lda, ldb, ldc] = shape.c_sizes().map(i64::from);
        let (one, zero) = (T::from(1i16), T::default());
        Some(Call::new(move |operands| {
            let (a, b, c) = operands.pointers(shape);
            // SAFETY: the operands have this shape.
            let status = unsafe { gemm(ta, tb, m, n, k, one, a, lda, b, ldb, zero, c, ldc) };
            assert_eq!(status, 0, "oneDNN failed");
        }))
    }
}
