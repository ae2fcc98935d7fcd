// A C interface to faiss's exact searches. Its wheel has no headers, so what is needed is declared here.
#include <omp.h>

#include <cstddef>
#include <cstdint>

namespace faiss {
struct IDSelector;
extern int distance_compute_blas_threshold;
void knn_inner_product(const float* x, const float* y, size_t d, size_t nx, size_t ny, size_t k, float* values,
                       int64_t* indices, const IDSelector* selector);
void knn_L2sqr(const float* x, const float* y, size_t d, size_t nx, size_t ny, size_t k, float* values,
               int64_t* indices, const float* y_norms, const IDSelector* selector);
}  // namespace faiss

extern "C" {
void openblas_set_num_threads(int threads);

// By inner product if `norms` is null, and otherwise by squared distance.
void search(const float* queries, const float* base, const float* norms, size_t d, size_t m, size_t n,
            size_t count, float* values, int64_t* indices, int threads) {
  // By default it would leave the BLAS out below 128,000 elements of queries, which is far slower for these.
  faiss::distance_compute_blas_threshold = 0;
  // Its own threads and those of the BLAS would spin on each other's cores, so each thread searches by itself.
  openblas_set_num_threads(1);
#pragma omp parallel for num_threads(threads)
  for (int part = 0; part < threads; part++) {
    omp_set_num_threads(1);
    const size_t first = m * part / threads, rows = m * (part + 1) / threads - first, found = first * count;
    const float* own = queries + first * d;
    if (norms) {
      faiss::knn_L2sqr(own, base, d, rows, n, count, values + found, indices + found, norms, nullptr);
    } else {
      faiss::knn_inner_product(own, base, d, rows, n, count, values + found, indices + found, nullptr);
    }
  }
}
}
