/* Preloaded in front of libkernels, this passes each GEMM, GEMV and SYRK on to the next library. At exit
 * it appends a line to the file $CALL_LOG for each that was used: its name, the number of calls,
 * and the library that served them. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels.h"

static void report(const char *symbol, long calls) {
    Dl_info next;
    FILE *log = calls ? fopen(getenv("CALL_LOG"), "a") : NULL;
    if (!log) return;
    if (dladdr(dlsym(RTLD_NEXT, symbol), &next)) fprintf(log, "%s %ld %s\n", symbol, calls, next.dli_fname);
    fclose(log);
}

#define COUNT(symbol, parameters, arguments)                       \
    static _Atomic long symbol##_calls;                            \
    void symbol parameters {                                       \
        symbol##_calls++;                                          \
        ((__typeof__(symbol) *)dlsym(RTLD_NEXT, #symbol)) arguments; \
    }                                                              \
    __attribute__((destructor)) static void symbol##_report(void) { report(#symbol, symbol##_calls); }

typedef const int *Int;

#define COUNT_TYPE(letter, T, Scalar)                                                                \
    COUNT(letter##gemm_,                                                                             \
          (const char *ta, const char *tb, Int m, Int n, Int k, const T *alpha, const T *a, Int lda, \
           const T *b, Int ldb, const T *beta, T *c, Int ldc),                                       \
          (ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc))                                    \
    COUNT(letter##gemv_,                                                                             \
          (const char *t, Int m, Int n, const T *alpha, const T *a, Int lda, const T *x, Int incx,   \
           const T *beta, T *y, Int incy),                                                           \
          (t, m, n, alpha, a, lda, x, incx, beta, y, incy))                                          \
    COUNT(cblas_##letter##gemm,                                                                      \
          (CBLAS_LAYOUT layout, CBLAS_TRANSPOSE ta, CBLAS_TRANSPOSE tb, int m, int n, int k,         \
           Scalar alpha, const T *a, int lda, const T *b, int ldb, Scalar beta, T *c, int ldc),      \
          (layout, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc))                            \
    COUNT(cblas_##letter##gemv,                                                                      \
          (CBLAS_LAYOUT layout, CBLAS_TRANSPOSE t, int m, int n, Scalar alpha, const T *a, int lda,  \
           const T *x, int incx, Scalar beta, T *y, int incy),                                       \
          (layout, t, m, n, alpha, a, lda, x, incx, beta, y, incy))                                  \
    COUNT(cblas_##letter##syrk,                                                                      \
          (CBLAS_LAYOUT layout, CBLAS_UPLO uplo, CBLAS_TRANSPOSE t, int n, int k, Scalar alpha,      \
           const T *a, int lda, Scalar beta, T *c, int ldc),                                         \
          (layout, uplo, t, n, k, alpha, a, lda, beta, c, ldc))

COUNT_TYPE(s, float, float)
COUNT_TYPE(d, double, double)
COUNT_TYPE(c, void, const void *)
COUNT_TYPE(z, void, const void *)
