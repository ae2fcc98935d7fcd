/* Calls every symbol of release 0.1.0. It is valid C11 and C++11.
 *
 * Each call goes through a pointer of the released type, so a header that changes one is an error. */

#include <assert.h>
#include <stddef.h>
#include <string.h>

#include <kernels.h>

static int reported_position;

#ifdef __cplusplus
extern "C"
#endif
void xerbla_(const char *name, const int *position, size_t length) {
    assert(length == 6 && memcmp(name, "SGEMM ", length) == 0);
    reported_position = *position;
}

static const int ONE = 1, TWO = 2;
static_assert(CblasRowMajor == 101 && CblasColMajor == 102, "layouts");
static_assert(CblasNoTrans == 111 && CblasTrans == 112, "transposes");
static_assert(CblasConjTrans == 113 && CblasConjNoTrans == 114, "conjugates");

/* Each routine turns c into 2 * (a . b) - c. T is the real type and P what the pointers point to.
 * CBLAS takes its scalars as S, which for a real type is the value at the pointer. */
#define CHECK_BLAS(x, T, P, S, VALUE, ...)                                                         \
    static void check_##x(void) {                                                                  \
        void (*gemm)(const char *, const char *, const int *, const int *, const int *, const P *, \
            const P *, const int *, const P *, const int *, const P *, P *, const int *) =         \
            x##gemm_;                                                                              \
        void (*gemv)(const char *, const int *, const int *, const P *, const P *, const int *,    \
            const P *, const int *, const P *, P *, const int *) = x##gemv_;                       \
        void (*cblas_gemm)(CBLAS_LAYOUT, CBLAS_TRANSPOSE, CBLAS_TRANSPOSE, int, int, int, S,       \
            const P *, int, const P *, int, S, P *, int) = cblas_##x##gemm;                        \
        void (*cblas_gemv)(enum CBLAS_LAYOUT, enum CBLAS_TRANSPOSE, int, int, S, const P *, int,   \
            const P *, int, S, P *, int) = cblas_##x##gemv;                                        \
        const T a[4] = {1, 2, 3, 4}, b[4] = {5, 6, 7, 8}, alpha[2] = {2, 0}, beta[2] = {-1, 0};    \
        const T expected[2] = {__VA_ARGS__};                                                       \
        T c[4][2] = {{1, 1}, {1, 1}, {1, 1}, {1, 1}};                                              \
        gemm("T", "n", &ONE, &ONE, &TWO, alpha, a, &TWO, b, &TWO, beta, c[0], &ONE);               \
        gemv("N", &ONE, &TWO, alpha, a, &ONE, b, &ONE, beta, c[1], &ONE);                          \
        cblas_gemm(CblasRowMajor, CblasNoTrans, CblasTrans, 1, 1, 2, VALUE alpha, a, 2, b, 2,      \
            VALUE beta, c[2], 1);                                                                  \
        cblas_gemv(CblasColMajor, CblasTrans, 2, 1, VALUE alpha, a, 2, b, 1, VALUE beta, c[3], 1); \
        for (int i = 0; i < 4; i++) assert(c[i][0] == expected[0] && c[i][1] == expected[1]);      \
    }

CHECK_BLAS(s, float, float, float, *, 33, 1)
CHECK_BLAS(d, double, double, double, *, 33, 1)
CHECK_BLAS(c, float, void, const void *, , -37, 135)
CHECK_BLAS(z, double, void, const void *, , -37, 135)

static void check_conjugates(void) {
    const double a[2] = {1, 2}, b[2] = {3, 4}, one[2] = {1, 0}, zero[2] = {0, 0};
    double c[2];
    cblas_zgemm(CblasColMajor, CblasConjTrans, CblasConjNoTrans, 1, 1, 1, one, a, 1, b, 1, zero, c, 1);
    assert(c[0] == -5 && c[1] == -10);
}

/* The step is added, the decay is scaled by the counter, and a bad index ends the update. */
#define CHECK_ADAGRAD(bits)                                                                        \
    static void check_adagrad_##bits(void) {                                                       \
        typedef int Update(int, int, uint64_t, float *, const float *, float *,                    \
            const int##bits##_t *, float, float, float, const double *, int64_t);                  \
        Update *elementwise = kernels_sparse_adagrad_i##bits;                                      \
        Update *rowwise = kernels_rowwise_sparse_adagrad_i##bits;                                  \
        const int##bits##_t indices[2] = {0, -1};                                                  \
        const float g[4] = {1, 2, 9, 9};                                                           \
        const double counter = 8;                                                                  \
        float w[2] = {2, 4}, sum = 6, h[2] = {8, 5};                                               \
        assert(rowwise(1, 2, 2, w, g, &sum, indices, 0, -1, 2, &counter, 2) == 1);                 \
        assert(sum == 16 && w[0] == 1.5f && w[1] == 3 && !kernels_take_error());                   \
        assert(elementwise(2, 2, 2, w, g, h, indices, 1, 2, 0, NULL, 0) == 1);                     \
        assert(h[0] == 9 && h[1] == 9 && w[0] == 2 && w[1] == 4 && kernels_take_error());          \
    }

CHECK_ADAGRAD(32)
CHECK_ADAGRAD(64)

static void check_errors(void) {
    const char *(*take_error)(void) = kernels_take_error;
    float c = 7;
    sgemm_("N", "N", &ONE, &ONE, &TWO, &c, &c, &ONE, &c, &ONE, &c, &c, &ONE);
    assert(c == 7 && reported_position == 10);
    assert(take_error() && !take_error());
}

int main(void) {
    check_s();
    check_d();
    check_c();
    check_z();
    check_conjugates();
    check_adagrad_32();
    check_adagrad_64();
    check_errors();
    return 0;
}
