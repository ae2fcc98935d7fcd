//! libxsmm, always on one thread: a kernel compiled for the shape, or its BLAS entry below 32³.
//!
//! It is column-major, so it is given the transposed problem, Cᵀ = op(B)ᵀ op(A)ᵀ.

use std::ffi::c_int;

use anyhow::Result;

use super::{Call, Contender, Float, Shape};
use crate::peers::Library;

/// Below this size a fixed shape is the whole advantage, and the rival is a fixed-size kernel.
const SMALLEST_COMPILED: usize = 32;
const TRANSPOSE_SECOND: c_int = 2;
const NO_PREFETCH: c_int = 0;

type Kernel<T> = unsafe extern "C" fn(first: *const T, second: *const T, c: *mut T, ...);

type Dispatch<T> = extern "C" fn(
    m: c_int,
    n: c_int,
    k: c_int,
    lda: &c_int,
    ldb: &c_int,
    ldc: &c_int,
    alpha: &T,
    beta: &T,
    flags: &c_int,
    prefetch: &c_int,
) -> Option<Kernel<T>>;

type Gemm<T> = unsafe extern "C" fn(
    trans_a: &u8,
    trans_b: &u8,
    m: &c_int,
    n: &c_int,
    k: &c_int,
    alpha: &T,
    a: *const T,
    lda: &c_int,
    b: *const T,
    ldb: &c_int,
    beta: &T,
    c: *mut T,
    ldc: &c_int,
);

/// The library, loaded for `T`.
pub struct Xsmm<T> {
    dispatch: Dispatch<T>,
    gemm: Gemm<T>,
}

impl<T: Float> Xsmm<T> {
    /// Loads and initialises it.
    pub fn load() -> Result<Self> {
        let library = Library::open("conda/lib/libxsmm.so")?;
        // SAFETY: the signatures are those of libxsmm.h, for the type that the letter names.
        unsafe {
            library.function::<extern "C" fn()>("libxsmm_init")?();
            Ok(Self {
                dispatch: library.function(&format!("libxsmm_{}mmdispatch", T::LETTER))?,
                gemm: library.function(&format!("libxsmm_{}gemm", T::LETTER))?,
            })
        }
    }

    fn general<'a>(&self, shape: Shape) -> Call<'a, T> {
        let gemm = self.gemm;
        let [ta, tb] = shape.letters();
        let [m, n, k, lda, ldb, ldc] = shape.c_sizes();
        let (one, zero) = (T::from(1i16), T::default());
        Call::new(move |operands| {
            let (a, b, c) = operands.pointers(shape);
            // SAFETY: the operands have this shape.
            unsafe { gemm(&tb, &ta, &n, &m, &k, &one, b, &ldb, a, &lda, &zero, c, &ldc) }
        })
    }

    /// A kernel compiled for `shape`. It cannot transpose its first operand, unless that is a vector.
    pub fn compiled<'a>(&self, shape: Shape) -> Option<Call<'a, T>> {
        let [m, n, k, lda, ldb, ldc] = shape.c_sizes();
        let (one, zero) = (T::from(1i16), T::default());
        let compile = |rows, cols, [first_ld, second_ld, c_ld]: [c_int; 3], flags| {
            let dispatch = self.dispatch;
            dispatch(rows, cols, k, &first_ld, &second_ld, &c_ld, &one, &zero, &flags, &NO_PREFETCH)
        };
        if !shape.trans_b || n == 1 {
            let lds = [if shape.trans_b { 1 } else { ldb }, lda, ldc];
            let kernel = compile(n, m, lds, if shape.trans_a { TRANSPOSE_SECOND } else { 0 })?;
            Some(Call::new(move |operands| {
                let (a, b, c) = operands.pointers(shape);
                // SAFETY: the kernel was compiled for the transpose of this shape.
                unsafe { kernel(b, a, c) }
            }))
        } else if m == 1 {
            // One row of C is the same in either layout, and a transposed B is column-major.
            let kernel = compile(m, n, [if shape.trans_a { lda } else { 1 }, ldb, 1], 0)?;
            Some(Call::new(move |operands| {
                let (a, b, c) = operands.pointers(shape);
                // SAFETY: the kernel was compiled for this shape.
                unsafe { kernel(a, b, c) }
            }))
        } else {
            None
        }
    }
}

impl<T: Float> Contender<T> for Xsmm<T> {
    fn prepare<'a>(&self, shape: Shape) -> Option<Call<'a, T>> {
        if shape.flops() < Shape::square(SMALLEST_COMPILED).flops() {
            Some(self.general(shape))
        } else {
            self.compiled(shape)
        }
    }
}
