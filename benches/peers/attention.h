// What each peer's `attention_new` takes. It returns a handle for `attention_run` and `attention_free`, or null.
#include <cstdint>

struct AttentionCase {
  // Queries × heads × d.
  float* q;
  float* out;
  // KV heads × keys × d.
  float* k;
  float* v;
  int64_t heads, kv_heads, queries, keys, d;
  int threads;
  bool is_causal;
};
