/* The C interface of libkernels. Every function may be called from any thread. */

#ifndef KERNELS_H
#define KERNELS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Why this thread's latest failed call failed, or null if none has since the last time of asking.
 * The text lasts until the thread asks again. */
const char *kernels_take_error(void);

/* Sparse Adagrad, as in FBGEMM: w += lr * g / (sqrt(h) + epsilon), so a negative lr descends.
 *
 *   w        param_size floats, in rows of block_size
 *   g        num_rows rows, one for each index
 *   h        as many floats as w; or, for the rowwise functions, one for each of its rows
 *   counter  null, or one for each row of w
 *
 * Returns num_rows, or else the position of the first index outside w: the rows before it have been
 * applied, and no later one has. Other bad arguments return 0 with nothing written. */
int kernels_sparse_adagrad_i32(int num_rows, int block_size, uint64_t param_size, float *w,
    const float *g, float *h, const int32_t *indices, float epsilon, float lr, float weight_decay,
    const double *counter, int64_t counter_halflife);
int kernels_sparse_adagrad_i64(int num_rows, int block_size, uint64_t param_size, float *w,
    const float *g, float *h, const int64_t *indices, float epsilon, float lr, float weight_decay,
    const double *counter, int64_t counter_halflife);
int kernels_rowwise_sparse_adagrad_i32(int num_rows, int block_size, uint64_t param_size, float *w,
    const float *g, float *h, const int32_t *indices, float epsilon, float lr, float weight_decay,
    const double *counter, int64_t counter_halflife);
int kernels_rowwise_sparse_adagrad_i64(int num_rows, int block_size, uint64_t param_size, float *w,
    const float *g, float *h, const int64_t *indices, float epsilon, float lr, float weight_decay,
    const double *counter, int64_t counter_halflife);

/* GEMM, GEMV, SYRK and HERK, as in the reference BLAS with 32-bit integers. A complex number is its real part
 * and then its imaginary part. Bad arguments go to the process's xerbla_, if it has one.
 *
 * Define KERNELS_NO_FORTRAN or KERNELS_NO_CBLAS where another header declares the same names. */

#ifndef KERNELS_NO_FORTRAN
void sgemm_(const char *transa, const char *transb, const int *m, const int *n, const int *k,
    const float *alpha, const float *a, const int *lda, const float *b, const int *ldb,
    const float *beta, float *c, const int *ldc);
void dgemm_(const char *transa, const char *transb, const int *m, const int *n, const int *k,
    const double *alpha, const double *a, const int *lda, const double *b, const int *ldb,
    const double *beta, double *c, const int *ldc);
void cgemm_(const char *transa, const char *transb, const int *m, const int *n, const int *k,
    const void *alpha, const void *a, const int *lda, const void *b, const int *ldb,
    const void *beta, void *c, const int *ldc);
void zgemm_(const char *transa, const char *transb, const int *m, const int *n, const int *k,
    const void *alpha, const void *a, const int *lda, const void *b, const int *ldb,
    const void *beta, void *c, const int *ldc);

void sgemv_(const char *trans, const int *m, const int *n, const float *alpha, const float *a,
    const int *lda, const float *x, const int *incx, const float *beta, float *y, const int *incy);
void dgemv_(const char *trans, const int *m, const int *n, const double *alpha, const double *a,
    const int *lda, const double *x, const int *incx, const double *beta, double *y,
    const int *incy);
void cgemv_(const char *trans, const int *m, const int *n, const void *alpha, const void *a,
    const int *lda, const void *x, const int *incx, const void *beta, void *y, const int *incy);
void zgemv_(const char *trans, const int *m, const int *n, const void *alpha, const void *a,
    const int *lda, const void *x, const int *incx, const void *beta, void *y, const int *incy);

void ssyrk_(const char *uplo, const char *trans, const int *n, const int *k, const float *alpha,
    const float *a, const int *lda, const float *beta, float *c, const int *ldc);
void dsyrk_(const char *uplo, const char *trans, const int *n, const int *k, const double *alpha,
    const double *a, const int *lda, const double *beta, double *c, const int *ldc);
void csyrk_(const char *uplo, const char *trans, const int *n, const int *k, const void *alpha,
    const void *a, const int *lda, const void *beta, void *c, const int *ldc);
void zsyrk_(const char *uplo, const char *trans, const int *n, const int *k, const void *alpha,
    const void *a, const int *lda, const void *beta, void *c, const int *ldc);
void cherk_(const char *uplo, const char *trans, const int *n, const int *k, const float *alpha,
    const void *a, const int *lda, const float *beta, void *c, const int *ldc);
void zherk_(const char *uplo, const char *trans, const int *n, const int *k, const double *alpha,
    const void *a, const int *lda, const double *beta, void *c, const int *ldc);
#endif

#if !defined(KERNELS_NO_CBLAS) && !defined(CBLAS_H)
typedef enum CBLAS_LAYOUT { CblasRowMajor = 101, CblasColMajor = 102 } CBLAS_LAYOUT;
/* Its older name. As in the reference header, a macro lets it be written with or without `enum`. */
#ifndef CBLAS_ORDER
#define CBLAS_ORDER CBLAS_LAYOUT
#endif
typedef enum CBLAS_TRANSPOSE {
    CblasNoTrans = 111,
    CblasTrans = 112,
    CblasConjTrans = 113,
    CblasConjNoTrans = 114
} CBLAS_TRANSPOSE;
typedef enum CBLAS_UPLO { CblasUpper = 121, CblasLower = 122 } CBLAS_UPLO;

void cblas_sgemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb, int m, int n,
    int k, float alpha, const float *a, int lda, const float *b, int ldb, float beta, float *c,
    int ldc);
void cblas_dgemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb, int m, int n,
    int k, double alpha, const double *a, int lda, const double *b, int ldb, double beta, double *c,
    int ldc);
void cblas_cgemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb, int m, int n,
    int k, const void *alpha, const void *a, int lda, const void *b, int ldb, const void *beta,
    void *c, int ldc);
void cblas_zgemm(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE transa, CBLAS_TRANSPOSE transb, int m, int n,
    int k, const void *alpha, const void *a, int lda, const void *b, int ldb, const void *beta,
    void *c, int ldc);

void cblas_sgemv(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE trans, int m, int n, float alpha,
    const float *a, int lda, const float *x, int incx, float beta, float *y, int incy);
void cblas_dgemv(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE trans, int m, int n, double alpha,
    const double *a, int lda, const double *x, int incx, double beta, double *y, int incy);
void cblas_cgemv(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE trans, int m, int n, const void *alpha,
    const void *a, int lda, const void *x, int incx, const void *beta, void *y, int incy);
void cblas_zgemv(CBLAS_LAYOUT layout, CBLAS_TRANSPOSE trans, int m, int n, const void *alpha,
    const void *a, int lda, const void *x, int incx, const void *beta, void *y, int incy);

void cblas_ssyrk(CBLAS_LAYOUT layout, CBLAS_UPLO uplo, CBLAS_TRANSPOSE trans, int n, int k,
    float alpha, const float *a, int lda, float beta, float *c, int ldc);
void cblas_dsyrk(CBLAS_LAYOUT layout, CBLAS_UPLO uplo, CBLAS_TRANSPOSE trans, int n, int k,
    double alpha, const double *a, int lda, double beta, double *c, int ldc);
void cblas_csyrk(CBLAS_LAYOUT layout, CBLAS_UPLO uplo, CBLAS_TRANSPOSE trans, int n, int k,
    const void *alpha, const void *a, int lda, const void *beta, void *c, int ldc);
void cblas_zsyrk(CBLAS_LAYOUT layout, CBLAS_UPLO uplo, CBLAS_TRANSPOSE trans, int n, int k,
    const void *alpha, const void *a, int lda, const void *beta, void *c, int ldc);
void cblas_cherk(CBLAS_LAYOUT layout, CBLAS_UPLO uplo, CBLAS_TRANSPOSE trans, int n, int k,
    float alpha, const void *a, int lda, float beta, void *c, int ldc);
void cblas_zherk(CBLAS_LAYOUT layout, CBLAS_UPLO uplo, CBLAS_TRANSPOSE trans, int n, int k,
    double alpha, const void *a, int lda, double beta, void *c, int ldc);
#endif

#ifdef __cplusplus
}
#endif

#endif
