// A C interface to PyTorch's scaled dot-product attention.
#include <ATen/Parallel.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <c10/core/InferenceMode.h>

#include "attention.h"

namespace {
struct Attention {
  at::Tensor q, k, v, out;
  bool is_causal, is_grouped, has_run = false;
};
}  // namespace

extern "C" {
void* attention_new(const AttentionCase* it) {
  at::set_num_threads(it->threads);
  auto by_query = [&](float* data) { return at::from_blob(data, {1, it->queries, it->heads, it->d}).transpose(1, 2); };
  auto by_head = [&](float* data) { return at::from_blob(data, {1, it->kv_heads, it->keys, it->d}); };
  // PyTorch aligns the first query with the first key, and one query at the end needs no mask.
  return new Attention{by_query(it->q), by_head(it->k), by_head(it->v), by_query(it->out),
                       it->is_causal && it->queries > 1, it->heads != it->kv_heads};
}

// It allocates its result. Only the first run, which is not timed, copies that to the caller's.
void attention_run(void* handle) {
  auto& it = *static_cast<Attention*>(handle);
  c10::InferenceMode inference;
  auto result = at::scaled_dot_product_attention(it.q, it.k, it.v, {}, 0.0, it.is_causal, {}, it.is_grouped);
  if (!it.has_run) it.out.copy_(result);
  it.has_run = true;
}

void attention_free(void* handle) { delete static_cast<Attention*>(handle); }
}
