// A C interface to ONNX Runtime's MatMulNBits and its attention, each as a model of one node.
#include <onnxruntime_cxx_api.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

#include "attention.h"

namespace {
// The two kinds of protobuf field that a model needs. The numbers are those of onnx.proto.
std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += char(value | 0x80);
  return bytes + char(value);
}
std::string number(int field, uint64_t value) { return varint(field << 3) + varint(value); }
std::string text(int field, const std::string& value) {
  return varint(field << 3 | 2) + varint(value.size()) + value;
}

enum ElementType { FLOAT = 1, UINT8 = 2, INT32 = 6 };
using Shape = std::vector<int64_t>;

std::string attribute(const char* name, int64_t value) {
  const int INT = 2;
  return text(5, text(1, name) + number(3, value) + number(20, INT));
}

std::string initializer(const char* name, ElementType type, const Shape& shape, const void* data) {
  std::string tensor;
  size_t bytes = type == UINT8 ? 1 : 4;
  for (auto length : shape) tensor += number(1, length), bytes *= length;
  auto raw = std::string(static_cast<const char*>(data), bytes);
  return text(5, tensor + number(2, type) + text(8, name) + text(9, raw));
}

// An input or an output of floats, in the caller's memory.
struct Port {
  const char* name;
  float* data;
  Shape shape;

  std::string declaration(int field) const {
    std::string lengths;
    for (auto length : shape) lengths += text(1, number(1, length));
    return text(field, text(1, name) + text(2, text(1, number(1, FLOAT) + text(2, lengths))));
  }

  Ort::Value value() const {
    size_t count = 1;
    for (auto length : shape) count *= length;
    auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    return Ort::Value::CreateTensor(memory, data, count, shape.data(), shape.size());
  }
};

struct Operation {
  Ort::Session session;
  Ort::IoBinding binding{session};
  Ort::RunOptions options{};
  std::vector<float> owned{};
};

// The node takes the inputs and then what `fields` names, which `constants` defines. Null if it is refused.
Operation* prepare(const char* type, const std::vector<Port>& inputs, const std::vector<Port>& outputs,
                   const std::string& fields, const std::string& constants, int threads) try {
  std::string node, graph = text(2, type) + constants;
  for (auto& port : inputs) node += text(1, port.name), graph += port.declaration(11);
  for (auto& port : outputs) node += text(2, port.name), graph += port.declaration(12);
  graph += text(1, node + fields + text(4, type) + text(7, "com.microsoft"));
  auto model = number(1, 10) + text(7, graph) + text(8, number(2, 21)) +
               text(8, text(1, "com.microsoft") + number(2, 1));

  static auto& environment = *new Ort::Env(ORT_LOGGING_LEVEL_ERROR);
  environment.DisableTelemetryEvents();
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads);
  auto* op = new Operation{Ort::Session(environment, model.data(), model.size(), options)};
  for (auto& port : inputs) op->binding.BindInput(port.name, port.value());
  for (auto& port : outputs) op->binding.BindOutput(port.name, port.value());
  return op;
} catch (const Ort::Exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return nullptr;
}
}  // namespace

extern "C" {
// y = x * weights, on the caller's x and y. `zero_points` may be null.
void* product_new(int bits, int64_t block, const uint8_t* codes, const float* scales,
                  const uint8_t* zero_points, int accuracy_level, float* x, float* y, int64_t m, int64_t n,
                  int64_t k, int threads) {
  const int64_t blocks = (k + block - 1) / block;
  auto fields = text(1, "codes") + text(1, "scales") + attribute("K", k) + attribute("N", n) +
                attribute("bits", bits) + attribute("block_size", block) +
                attribute("accuracy_level", accuracy_level);
  auto constants = initializer("codes", UINT8, {n, blocks, block * bits / 8}, codes) +
                   initializer("scales", FLOAT, {n, blocks}, scales);
  if (zero_points) {
    fields += text(1, "zeros");
    constants += initializer("zeros", UINT8, {n, (blocks * bits + 7) / 8}, zero_points);
  }
  return prepare("MatMulNBits", {{"x", x, {m, k}}}, {{"y", y, {m, n}}}, fields, constants, threads);
}

void product_run(void* handle) {
  auto* op = static_cast<Operation*>(handle);
  op->session.Run(op->options, op->binding);
}

void product_free(void* handle) { delete static_cast<Operation*>(handle); }

// GroupQueryAttention is always causal, and first writes its queries' own keys and values into the cache.
void* attention_new(const AttentionCase* it) {
  const auto [q, out, k, v, heads, kv_heads, queries, keys, d, threads, is_causal] = *it;
  std::vector<float> owned;
  for (auto* cache : {k, v}) {
    for (int64_t row = 0; row < queries * kv_heads; row++) {
      auto* first = cache + (row % kv_heads * keys + keys - queries + row / kv_heads) * d;
      owned.insert(owned.end(), first, first + d);
    }
  }
  const Shape by_query{1, queries, heads * d}, newest{1, queries, kv_heads * d}, cache{1, kv_heads, keys, d};
  const Port query{"q", q, by_query}, output{"out", out, by_query};
  const Port key{"new_k", owned.data(), newest}, value{"new_v", owned.data() + owned.size() / 2, newest};
  const int32_t last = keys - 1, total = keys;
  auto* op = is_causal
      ? prepare("GroupQueryAttention", {query, key, value, {"k", k, cache}, {"v", v, cache}},
                {output, {"next_k", k, cache}, {"next_v", v, cache}},
                text(1, "last") + text(1, "total") + attribute("num_heads", heads) + attribute("kv_num_heads", kv_heads),
                initializer("last", INT32, {1}, &last) + initializer("total", INT32, {}, &total), threads)
      : prepare("MultiHeadAttention", {query, key, value}, {output}, attribute("num_heads", heads), "", threads);
  if (op) op->owned = std::move(owned);
  return op;
}

void attention_run(void* handle) { product_run(handle); }
void attention_free(void* handle) { product_free(handle); }
}
