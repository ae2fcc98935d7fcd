//! The BLAS symbols. Each trusts its pointers as the BLAS does.

use std::convert::identity;
use std::ffi::{c_char, c_int};
use std::ptr;

use super::blas::{
    COLUMN_MAJOR, Matrix, MatrixProduct, Op, RankUpdate, Symmetry, VectorProduct, is_lower_code,
    is_lower_letter, report,
};
use crate::Complex;

/// CBLAS passes alpha and beta as a `$scalar`, which `$read` makes a `$t`. The lengths that Fortran
/// appends for its strings are left out, as C callers leave them out.
macro_rules! export {
    ($t:ty, $scalar:ty, $read:path: $gemm:ident, $gemv:ident, $c_gemm:ident, $c_gemv:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $gemm(
            transa: &c_char,
            transb: &c_char,
            m: &c_int,
            n: &c_int,
            k: &c_int,
            alpha: *const $t,
            a: *const $t,
            lda: &c_int,
            b: *const $t,
            ldb: &c_int,
            beta: *const $t,
            c: *mut $t,
            ldc: &c_int,
        ) {
            let a = Matrix { op: Op::of_letter(*transa), first: a, leading: *lda };
            let b = Matrix { op: Op::of_letter(*transb), first: b, leading: *ldb };
            // SAFETY: the contract of the BLAS.
            report(stringify!($gemm), || unsafe {
                let (size, scalars) = ([*m, *n, *k], [*alpha, *beta]);
                MatrixProduct { size, scalars, a, b, c: (c, *ldc) }.run(COLUMN_MAJOR)
            })
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $gemv(
            trans: &c_char,
            m: &c_int,
            n: &c_int,
            alpha: *const $t,
            a: *const $t,
            lda: &c_int,
            x: *const $t,
            incx: &c_int,
            beta: *const $t,
            y: *mut $t,
            incy: &c_int,
        ) {
            let a = Matrix { op: Op::of_letter(*trans), first: a, leading: *lda };
            // SAFETY: the contract of the BLAS.
            report(stringify!($gemv), || unsafe {
                let (size, scalars) = ([*m, *n], [*alpha, *beta]);
                VectorProduct { size, scalars, a, x: (x, *incx), y: (y, *incy) }.run(COLUMN_MAJOR)
            })
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $c_gemm(
            layout: c_int,
            transa: c_int,
            transb: c_int,
            m: c_int,
            n: c_int,
            k: c_int,
            alpha: $scalar,
            a: *const $t,
            lda: c_int,
            b: *const $t,
            ldb: c_int,
            beta: $scalar,
            c: *mut $t,
            ldc: c_int,
        ) {
            let a = Matrix { op: Op::of_cblas(transa), first: a, leading: lda };
            let b = Matrix { op: Op::of_cblas(transb), first: b, leading: ldb };
            // SAFETY: the contract of the BLAS.
            report(stringify!($c_gemm), || unsafe {
                let scalars = [$read(alpha), $read(beta)];
                MatrixProduct { size: [m, n, k], scalars, a, b, c: (c, ldc) }.run(layout)
            })
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $c_gemv(
            layout: c_int,
            trans: c_int,
            m: c_int,
            n: c_int,
            alpha: $scalar,
            a: *const $t,
            lda: c_int,
            x: *const $t,
            incx: c_int,
            beta: $scalar,
            y: *mut $t,
            incy: c_int,
        ) {
            let a = Matrix { op: Op::of_cblas(trans), first: a, leading: lda };
            // SAFETY: the contract of the BLAS.
            report(stringify!($c_gemv), || unsafe {
                let scalars = [$read(alpha), $read(beta)];
                VectorProduct { size: [m, n], scalars, a, x: (x, incx), y: (y, incy) }.run(layout)
            })
        }
    };
}

export!(f32, f32, identity: sgemm_, sgemv_, cblas_sgemm, cblas_sgemv);
export!(f64, f64, identity: dgemm_, dgemv_, cblas_dgemm, cblas_dgemv);
export!(Complex<f32>, *const Complex<f32>, ptr::read: cgemm_, cgemv_, cblas_cgemm, cblas_cgemv);
export!(Complex<f64>, *const Complex<f64>, ptr::read: zgemm_, zgemv_, cblas_zgemm, cblas_zgemv);

/// As `export`. Fortran passes alpha and beta as a `$fortran`, which is real for `xHERK`.
macro_rules! export_rank_update {
    ($t:ty, $symmetry:expr, $fortran:ty, $scalar:ty, $read:path: $name:ident, $c_name:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            uplo: &c_char,
            trans: &c_char,
            n: &c_int,
            k: &c_int,
            alpha: *const $fortran,
            a: *const $t,
            lda: &c_int,
            beta: *const $fortran,
            c: *mut $t,
            ldc: &c_int,
        ) {
            let (is_lower, size) = (is_lower_letter(*uplo), [*n, *k]);
            let a = Matrix { op: Op::of_letter(*trans), first: a, leading: *lda };
            // SAFETY: the contract of the BLAS.
            report(stringify!($name), || unsafe {
                let (scalars, symmetry) = ([*alpha, *beta].map(<$t>::from), $symmetry);
                RankUpdate { is_lower, size, scalars, a, c: (c, *ldc), symmetry }.run(COLUMN_MAJOR)
            })
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $c_name(
            layout: c_int,
            uplo: c_int,
            trans: c_int,
            n: c_int,
            k: c_int,
            alpha: $scalar,
            a: *const $t,
            lda: c_int,
            beta: $scalar,
            c: *mut $t,
            ldc: c_int,
        ) {
            let (is_lower, symmetry) = (is_lower_code(uplo), $symmetry);
            let a = Matrix { op: Op::of_cblas(trans), first: a, leading: lda };
            // SAFETY: the contract of the BLAS.
            report(stringify!($c_name), || unsafe {
                let scalars = [$read(alpha), $read(beta)].map(<$t>::from);
                RankUpdate { is_lower, size: [n, k], scalars, a, c: (c, ldc), symmetry }.run(layout)
            })
        }
    };
}

type C32 = Complex<f32>;
type C64 = Complex<f64>;

export_rank_update!(f32, Symmetry::Real, f32, f32, identity: ssyrk_, cblas_ssyrk);
export_rank_update!(f64, Symmetry::Real, f64, f64, identity: dsyrk_, cblas_dsyrk);
export_rank_update!(C32, Symmetry::Complex, C32, *const C32, ptr::read: csyrk_, cblas_csyrk);
export_rank_update!(C64, Symmetry::Complex, C64, *const C64, ptr::read: zsyrk_, cblas_zsyrk);
export_rank_update!(C32, Symmetry::Hermitian(|z: C32| z.re.into()), f32, f32, identity: cherk_, cblas_cherk);
export_rank_update!(C64, Symmetry::Hermitian(|z: C64| z.re.into()), f64, f64, identity: zherk_, cblas_zherk);
