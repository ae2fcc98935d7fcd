// A stand-in for the calls of cuBLAS that the gpu_check example makes, on top of mock.c, whose
// device addresses are the host's.
#include <assert.h>
#include <cuda.h>
#include <stdlib.h>

int mock_context_depth(void);

typedef CUstream *Handle;

int cublasCreate_v2(Handle *handle) { return assert(mock_context_depth() > 0), !(*handle = calloc(1, sizeof **handle)); }
int cublasDestroy_v2(Handle handle) { return free(handle), 0; }
int cublasSetStream_v2(Handle handle, CUstream stream) { return *handle = stream, 0; }
int cublasSetMathMode(Handle handle, int mode) { return !handle || mode != 0; }

int cublasSgemm_v2(Handle handle, int op_a, int op_b, int m, int n, int k, const float *alpha, const float *a, int lda,
                   const float *b, int ldb, const float *beta, float *c, int ldc) {
  assert(op_a == 0 && op_b == 0 && *beta == 0);
  CUresult waited = cuStreamSynchronize(*handle);
  for (int j = 0; j < n; j++)
    for (int i = 0; i < m; i++) {
      float sum = 0;
      for (int p = 0; p < k; p++) sum += a[i + p * lda] * b[p + j * ldb];
      c[i + j * ldc] = *alpha * sum;
    }
  return waited;
}
