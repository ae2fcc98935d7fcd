/* Calls every symbol that release 0.2.0 added. It is valid C11 and C++11.
 *
 * Each call goes through a pointer of the released type, so a header that changes one is an error. */

#include <assert.h>

#include <kernels.h>

static const int ONE = 1, TWO = 2;
static_assert(CblasUpper == 121 && CblasLower == 122, "triangles");

/* A is the column (1, 2), or (1, 2i) if an element has two PARTS. So the last element of C is 4 or -4, and the
 * other triangle keeps its 9. VALUE is `*` where CBLAS takes a scalar by value. */
#define CHECK(name, Real, Element, Scalar, CblasScalar, VALUE, PARTS, corner)                      \
    static void check_##name(void) {                                                               \
        void (*fortran)(const char *, const char *, const int *, const int *, const Scalar *,      \
            const Element *, const int *, const Scalar *, Element *, const int *) = name##_;       \
        void (*cblas)(enum CBLAS_ORDER, CBLAS_UPLO, CBLAS_TRANSPOSE, int, int, CblasScalar,        \
            const Element *, int, CblasScalar, Element *, int) = cblas_##name;                     \
        const Real alpha[2] = {1, 0}, beta[2] = {0, 0};                                            \
        Real a[4] = {1, 0, 0, 0}, c[2][8] = {{0}};                                                 \
        a[2 * PARTS - 1] = 2;                                                                      \
        c[0][2 * PARTS] = c[1][2 * PARTS] = 9;                                                     \
        fortran("L", "N", &TWO, &ONE, alpha, a, &TWO, beta, c[0], &TWO);                           \
        cblas(CblasRowMajor, CblasUpper, CblasNoTrans, 2, 1, VALUE alpha, a, 1, VALUE beta, c[1],  \
            2);                                                                                    \
        for (int i = 0; i < 2; i++) {                                                              \
            assert(c[i][0] == 1 && c[i][2 * PARTS] == 9 && c[i][3 * PARTS] == corner);             \
        }                                                                                          \
    }

CHECK(ssyrk, float, float, float, float, *, 1, 4)
CHECK(dsyrk, double, double, double, double, *, 1, 4)
CHECK(csyrk, float, void, void, const void *, , 2, -4)
CHECK(zsyrk, double, void, void, const void *, , 2, -4)
CHECK(cherk, float, void, float, float, *, 2, 4)
CHECK(zherk, double, void, double, double, *, 2, 4)

int main(void) {
    check_ssyrk();
    check_dsyrk();
    check_csyrk();
    check_zsyrk();
    check_cherk();
    check_zherk();
    return 0;
}
