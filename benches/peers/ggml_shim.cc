// A C interface to single operations of ggml's CPU backend, on the caller's own memory.
#include <cmath>
#include <cstdint>
#include <vector>

#include "attention.h"
#include "ggml-cpu.h"
#include "ggml.h"

namespace {
enum Layer { SOFTMAX, LAYER_NORM, RMS_NORM };

// The plan and the thread pool are made once, so that a run pays for neither.
struct Operation {
  ggml_context* context = ggml_init({16 * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true});
  ggml_cgraph* graph = ggml_new_graph(context);
  ggml_threadpool* pool = nullptr;
  ggml_cplan plan{};
  std::vector<uint8_t> work;
  std::vector<ggml_fp16_t> mask;

  ~Operation() {
    ggml_threadpool_free(pool);
    ggml_free(context);
  }

  ggml_tensor* matrix(const float* data, int64_t rows, int64_t width) {
    return at(ggml_new_tensor_2d(context, GGML_TYPE_F32, width, rows), data);
  }

  static ggml_tensor* at(ggml_tensor* tensor, const float* data) {
    tensor->data = const_cast<float*>(data);
    return tensor;
  }

  Operation* finish(ggml_tensor* result, int threads) {
    ggml_build_forward_expand(graph, result);
    auto settings = ggml_threadpool_params_default(threads);
    pool = ggml_threadpool_new(&settings);
    plan = ggml_graph_plan(graph, threads, pool);
    work.resize(plan.work_size);
    plan.work_data = work.data();
    return this;
  }
};
}  // namespace

extern "C" {
// Softmax works in place, on `y`.
void* rows_new(int layer, float* y, const float* x, const float* gain, const float* bias, float eps,
               int64_t rows, int64_t width, int threads) {
  ggml_cpu_init();
  auto* op = new Operation;
  auto* context = op->context;
  if (layer == SOFTMAX) {
    return op->finish(Operation::at(ggml_soft_max(context, op->matrix(y, rows, width)), y), threads);
  }
  auto* normalise = layer == LAYER_NORM ? ggml_norm : ggml_rms_norm;
  auto* result = Operation::at(normalise(context, op->matrix(x, rows, width), eps), y);
  result = Operation::at(ggml_mul(context, result, op->matrix(gain, 1, width)), y);
  if (layer == LAYER_NORM) {
    result = Operation::at(ggml_add(context, result, op->matrix(bias, 1, width)), y);
  }
  return op->finish(result, threads);
}

void rows_run(void* handle) {
  auto* op = static_cast<Operation*>(handle);
  ggml_graph_compute(op->graph, &op->plan);
}

void rows_free(void* handle) { delete static_cast<Operation*>(handle); }

void* attention_new(const AttentionCase* it) {
  ggml_cpu_init();
  auto* op = new Operation;
  auto* context = op->context;
  auto tensor = [&](float* data, int64_t middle, int64_t outer) {
    return Operation::at(ggml_new_tensor_3d(context, GGML_TYPE_F32, it->d, middle, outer), data);
  };
  ggml_tensor* mask = nullptr;
  if (it->is_causal && it->queries > 1) {
    for (int64_t at = 0; at < it->queries * it->keys; at++) {
      bool is_visible = at % it->keys + it->queries <= at / it->keys + it->keys;
      op->mask.push_back(ggml_fp32_to_fp16(is_visible ? 0 : -INFINITY));
    }
    mask = ggml_new_tensor_2d(context, GGML_TYPE_F16, it->keys, it->queries);
    mask->data = op->mask.data();
  }
  auto* q = ggml_permute(context, tensor(it->q, it->heads, it->queries), 0, 2, 1, 3);
  auto *k = tensor(it->k, it->keys, it->kv_heads), *v = tensor(it->v, it->keys, it->kv_heads);
  auto* result = ggml_flash_attn_ext(context, q, k, v, mask, 1 / std::sqrt(float(it->d)), 0, 0);
  return op->finish(Operation::at(result, it->out), it->threads);
}

void attention_run(void* handle) { rows_run(handle); }
void attention_free(void* handle) { rows_free(handle); }
}
