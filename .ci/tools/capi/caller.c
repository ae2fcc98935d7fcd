/* What netlib's testers leave out, from a program that links to libkernels and no other BLAS.
 * It is also compiled as C++, with WITHOUT_XERBLA. */

#include <assert.h>
#include <dirent.h>
#include <fenv.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernels.h"

static int error_is(const char *expected) {
    const char *error = kernels_take_error();
    return error && strcmp(error, expected) == 0 && !kernels_take_error();
}

#ifndef WITHOUT_XERBLA
static char reported_name[7];
static int reported_position;

void xerbla_(const char *name, const int *position, size_t length) {
    assert(length == 6);
    memcpy(reported_name, name, length);
    reported_position = *position;
}
#endif

static void a_bad_argument_is_named_and_c_is_untouched(void) {
    double a[6] = {0}, c[4] = {7, 7, 7, 7};
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 2, 2, 3, 1, a, 2, a, 2, 0, c, 2);
    assert(c[0] == 7 && c[3] == 7);
    assert(error_is("cblas_dgemm: lda is 2, and must be at least 3"));
#ifndef WITHOUT_XERBLA
    assert(strcmp(reported_name, "DGEMM ") == 0 && reported_position == 10);
#endif
}

static void what_is_unread_may_be_null_or_nan(void) {
    float c[2] = {3, 4}, one = 1;
    cblas_sgemm(CblasColMajor, CblasNoTrans, CblasTrans, 2, 1, 9, 0, NULL, 2, NULL, 1, 2, c, 2);
    cblas_sgemm(CblasColMajor, CblasNoTrans, CblasTrans, 2, 1, 0, NAN, NULL, 2, NULL, 1, 2, c, 2);
    cblas_sgemv(CblasColMajor, CblasNoTrans, 2, 0, 1, NULL, 2, NULL, 1, 0, c, 1);
    cblas_sgemm(CblasColMajor, CblasTrans, CblasTrans, 0, 0, 0, 1, NULL, 1, NULL, 1, 0, NULL, 1);
    assert(c[0] == 12 && c[1] == 16);
    c[0] = NAN;
    cblas_sgemv(CblasRowMajor, CblasNoTrans, 1, 1, 5, &one, 1, &one, -1, 0, c, -1);
    assert(c[0] == 5);
}

static void options_in_lower_case_and_a_bare_conjugate(void) {
    const int n = 1;
    double a[2] = {1, 2}, b[2] = {3, 4}, one[2] = {1, 0}, zero[2] = {0, 0}, c[2];
    zgemm_("conjugate", "n", &n, &n, &n, one, a, &n, b, &n, zero, c, &n);
    assert(c[0] == 11 && c[1] == -2);
    cblas_zgemm(CblasRowMajor, CblasNoTrans, CblasConjNoTrans, 1, 1, 1, one, a, 1, b, 1, zero, c, 1);
    assert(c[0] == 11 && c[1] == 2);
}

static int a_threaded_product_is_right(void) {
    enum { N = 400 };
    float *a = (float *)malloc(2 * sizeof(float) * N * N), *c = a + N * N;
    int is_right = 1;
    for (int i = 0; i < 2 * N * N; i++) a[i] = 1;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, N, N, N, 1, a, N, a, N, 0, c, N);
    for (int i = 0; i < N * N; i++) is_right &= c[i] == N;
    free(a);
    return is_right;
}

static void the_layout_has_its_older_name_too(void) {
    const enum CBLAS_ORDER tagged = CblasRowMajor;
    const CBLAS_ORDER bare = tagged;
    const enum CBLAS_TRANSPOSE plain = CblasNoTrans;
    float a[2] = {2, 3}, c = 0;
    cblas_sgemm(bare, plain, plain, 1, 1, 2, 1, a, 2, a, 1, 0, &c, 1);
    assert(c == 13);
}

static void an_infinity_raises_no_invalid_flag(void) {
    double a[9] = {1, 1, 1, 1, INFINITY, 1, 1, 1, 1}, ones[9] = {1, 1, 1, 1, 1, 1, 1, 1, 1}, c[9];
    feclearexcept(FE_ALL_EXCEPT);
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 3, 3, 3, 1, a, 3, ones, 3, 0, c, 3);
    assert(!fetestexcept(FE_INVALID) && c[0] == 3 && isinf(c[3]));
}

/* Whether a product starts threads in a new process that has these variables, or null for unset. */
static int starts_threads(const char *ours, const char *openblas, const char *openmp) {
    const char *names[3] = {"KERNELS_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"};
    const char *values[3] = {ours, openblas, openmp};
    int status = -1;
    if (fork() == 0) {
        int entries = 0;
        for (int i = 0; i < 3; i++) values[i] ? setenv(names[i], values[i], 1) : unsetenv(names[i]);
        assert(a_threaded_product_is_right());
        for (DIR *tasks = opendir("/proc/self/task"); readdir(tasks);) entries++;
        _exit(entries > 3); /* One thread, `.` and `..`. */
    }
    assert(wait(&status) > 0 && WIFEXITED(status));
    return WEXITSTATUS(status);
}

/* The variables are read once, so this must come before the process's first call. */
static void the_variables_of_other_libraries_limit_the_threads(void) {
    assert(starts_threads(NULL, NULL, NULL));
    assert(!starts_threads(NULL, "1", NULL));
    assert(!starts_threads(NULL, NULL, "1"));
    assert(!starts_threads(NULL, "1", "2"));
    assert(starts_threads("2", "1", "1"));
}

static void a_forked_child_still_computes(void) {
    int status = -1;
    assert(a_threaded_product_is_right());
    if (fork() == 0) {
        alarm(60);
        _exit(!a_threaded_product_is_right());
    }
    assert(wait(&status) > 0 && status == 0);
}

static void adagrad_adds_the_step_and_applies_rows_in_order(void) {
    const int64_t indices[2] = {1, 1};
    float w[2] = {0}, h[2] = {0}, g[2] = {3, 4};
    assert(kernels_sparse_adagrad_i64(2, 1, 2, w, g, h, indices, 0, 0.5f, 0, NULL, 0) == 2);
    assert(w[0] == 0 && h[1] == 25 && fabsf(w[1] - 0.9f) < 1e-6f);
}

static void rowwise_adagrad_scales_its_decay_by_the_counter(void) {
    const int32_t narrow = 0;
    const int64_t wide = 0;
    const double counter = 8;
    float w[2] = {2, 4}, h = 6, g[2] = {1, 2};
    assert(kernels_rowwise_sparse_adagrad_i32(1, 2, 2, w, g, &h, &narrow, 0, -1, 2, &counter, 2) == 1);
    assert(h == 16 && w[0] == 1.5f && w[1] == 3);
    g[0] = g[1] = 3;
    assert(kernels_rowwise_sparse_adagrad_i64(1, 2, 2, w, g, &h, &wide, 1, -1, 0, NULL, 0) == 1);
    assert(h == 25 && w[0] == 1 && w[1] == 2.5f);
}

static void adagrad_stops_at_the_first_bad_index(void) {
    const int32_t negative[3] = {0, -1, 1}, partial = 2;
    float w[5] = {0}, h[5] = {0}, g[6] = {1, 1, 1, 1, 1, 1};
    assert(kernels_sparse_adagrad_i32(3, 2, 5, w, g, h, negative, 0, -1, 0, NULL, 0) == 1);
    assert(error_is("kernels_sparse_adagrad_i32: index -1, at position 1, is outside a table of 2 rows"));
    assert(kernels_sparse_adagrad_i32(1, 2, 5, w, g, h, &partial, 0, -1, 0, NULL, 0) == 0);
    assert(kernels_sparse_adagrad_i32(1, 2, 5, w, NULL, h, negative, 0, -1, 0, NULL, 0) == 0);
    assert(kernels_sparse_adagrad_i32(1, 2, UINT64_MAX, w, g, h, negative, 0, -1, 0, NULL, 0) == 0);
    assert(kernels_sparse_adagrad_i32(1, 0, 5, w, g, h, negative, 0, -1, 0, NULL, 0) == 0);
    assert(error_is("kernels_sparse_adagrad_i32: cannot update 1 rows of 0 elements"));
    assert(kernels_sparse_adagrad_i32(0, 2, 0, NULL, NULL, NULL, NULL, 0, -1, 0, NULL, 0) == 0);
    assert(w[0] == -1 && w[1] == -1 && w[2] == 0 && w[4] == 0);
}

int main(void) {
    the_variables_of_other_libraries_limit_the_threads();
    the_layout_has_its_older_name_too();
    an_infinity_raises_no_invalid_flag();
    a_bad_argument_is_named_and_c_is_untouched();
    what_is_unread_may_be_null_or_nan();
    options_in_lower_case_and_a_bare_conjugate();
    a_forked_child_still_computes();
    adagrad_adds_the_step_and_applies_rows_in_order();
    rowwise_adagrad_scales_its_decay_by_the_counter();
    assert(!kernels_take_error());
    adagrad_stops_at_the_first_bad_index();
    assert(!kernels_take_error());
    return 0;
}
