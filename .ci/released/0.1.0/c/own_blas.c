/* A file that declares the BLAS in its own way, and says so. It need only compile. */

#define KERNELS_NO_FORTRAN
#define KERNELS_NO_CBLAS
#include <kernels.h>

enum CBLAS_ORDER { CblasRowMajor = 101 };
typedef int CBLAS_LAYOUT;
int sgemm_(char *transa);
int cblas_sgemm(enum CBLAS_ORDER order);
