/* A file that includes another library's cblas.h first. It need only compile. */

#define CBLAS_H
enum CBLAS_ORDER { CblasRowMajor = 101 };
typedef enum CBLAS_ORDER CBLAS_LAYOUT;
int cblas_sgemm(CBLAS_LAYOUT layout);

#include <kernels.h>
#include <kernels.h>
