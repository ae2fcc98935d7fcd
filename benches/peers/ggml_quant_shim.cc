// A C interface to ggml's block-quantised weights. A `type` is ggml's own number for a format.
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <vector>

#include "ggml-alloc.h"
#include "ggml-backend.h"
#include "ggml-cpu.h"
#include "ggml.h"

namespace {
// The buffer in which ggml interleaves weights for its fastest kernels, if this build has one.
ggml_backend_buffer_type_t repacking_buffer_type() {
  auto* registry = ggml_backend_cpu_reg();
  auto list = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
      ggml_backend_reg_get_proc_address(registry, "ggml_backend_dev_get_extra_bufts"));
  for (auto* type = list(ggml_backend_reg_dev_get(registry, 0)); type && *type; type++) {
    if (std::strcmp(ggml_backend_buft_name(*type), "CPU_REPACK") == 0) return *type;
  }
  return nullptr;
}

// The plan and the thread pool are made once, so that a run pays for neither.
struct Product {
  ggml_context* context = ggml_init({8 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true});
  ggml_cgraph* graph = ggml_new_graph(context);
  ggml_backend_buffer_t weights = nullptr;
  ggml_threadpool* pool = nullptr;
  ggml_cplan plan{};
  std::vector<uint8_t> work;

  ~Product() {
    ggml_threadpool_free(pool);
    ggml_backend_buffer_free(weights);
    ggml_free(context);
  }
};
}  // namespace

extern "C" {
// `values` and `blocks` are n rows of k.
void quantize(int type, const float* values, void* blocks, int64_t n, int64_t k) {
  ggml_cpu_init();
  ggml_quantize_chunk(ggml_type(type), values, blocks, 0, n, k, nullptr);
}

void dequantize(int type, const void* blocks, float* values, int64_t count) {
  ggml_cpu_init();
  ggml_get_type_traits(ggml_type(type))->to_float(blocks, values, count);
}

// y = x * blocks', on the caller's x and y and a copy of the blocks. Null if `repacks` is asked for and
// ggml has no such kernel for this format and shape.
void* product_new(int type, const void* blocks, bool repacks, const float* x, float* y, int64_t m,
                  int64_t n, int64_t k, int threads) {
  ggml_cpu_init();
  // It would print a line for each tensor that it repacks.
  ggml_log_set([](ggml_log_level level, const char* text, void*) {
    if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
  }, nullptr);
  auto* buffer_type = repacks ? repacking_buffer_type() : ggml_backend_cpu_buffer_type();
  if (!buffer_type) return nullptr;
  auto* product = new Product;
  auto* weights = ggml_new_tensor_2d(product->context, ggml_type(type), k, n);
  product->weights =
      ggml_backend_buft_alloc_buffer(buffer_type, ggml_backend_buft_get_alloc_size(buffer_type, weights));
  ggml_backend_tensor_alloc(product->weights, weights, ggml_backend_buffer_get_base(product->weights));
  if (repacks && !weights->extra) {
    delete product;
    return nullptr;
  }
  ggml_backend_tensor_set(weights, blocks, 0, ggml_nbytes(weights));

  auto* activations = ggml_new_tensor_2d(product->context, GGML_TYPE_F32, k, m);
  activations->data = const_cast<float*>(x);
  auto* result = ggml_mul_mat(product->context, weights, activations);
  result->data = y;
  ggml_build_forward_expand(product->graph, result);

  auto settings = ggml_threadpool_params_default(threads);
  product->pool = ggml_threadpool_new(&settings);
  product->plan = ggml_graph_plan(product->graph, threads, product->pool);
  product->work.resize(product->plan.work_size);
  product->plan.work_data = product->work.data();
  return product;
}

void product_run(void* handle) {
  auto* product = static_cast<Product*>(handle);
  ggml_graph_compute(product->graph, &product->plan);
}

void product_free(void* handle) { delete static_cast<Product*>(handle); }
}
