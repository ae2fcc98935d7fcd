// A C interface to ONNX Runtime's MatMulNBits, as a model of one node.
#include <onnxruntime_cxx_api.h>

#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <string>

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

enum ElementType { FLOAT = 1, UINT8 = 2 };

std::string attribute(const char* name, int64_t value) {
  const int INT = 2;
  return text(5, text(1, name) + number(3, value) + number(20, INT));
}

std::string initializer(const char* name, ElementType type, std::initializer_list<int64_t> shape,
                        const void* data) {
  std::string tensor;
  size_t bytes = type == FLOAT ? sizeof(float) : 1;
  for (auto length : shape) tensor += number(1, length), bytes *= length;
  auto raw = std::string(static_cast<const char*>(data), bytes);
  return text(5, tensor + number(2, type) + text(8, name) + text(9, raw));
}

std::string matrix(int field, const char* name, int64_t rows, int64_t cols) {
  auto shape = text(1, number(1, rows)) + text(1, number(1, cols));
  return text(field, text(1, name) + text(2, text(1, number(1, FLOAT) + text(2, shape))));
}

Ort::Value view(float* data, int64_t rows, int64_t cols) {
  const int64_t shape[] = {rows, cols};
  auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  return Ort::Value::CreateTensor(memory, data, rows * cols, shape, 2);
}

struct Product {
  Ort::Session session;
  Ort::IoBinding binding{session};
  Ort::RunOptions options{};
};
}  // namespace

extern "C" {
// y = x * weights, on the caller's x and y. `zero_points` may be null. Null if the model is refused.
void* product_new(int bits, int64_t block, const uint8_t* codes, const float* scales,
                  const uint8_t* zero_points, int accuracy_level, float* x, float* y, int64_t m, int64_t n,
                  int64_t k, int threads) try {
  const int64_t blocks = (k + block - 1) / block;
  auto node = text(1, "x") + text(1, "codes") + text(1, "scales") + (zero_points ? text(1, "zeros") : "") +
              text(2, "y") + text(4, "MatMulNBits") + text(7, "com.microsoft") + attribute("K", k) +
              attribute("N", n) + attribute("bits", bits) + attribute("block_size", block) +
              attribute("accuracy_level", accuracy_level);
  auto graph = text(1, node) + text(2, "product") + matrix(11, "x", m, k) + matrix(12, "y", m, n) +
               initializer("codes", UINT8, {n, blocks, block * bits / 8}, codes) +
               initializer("scales", FLOAT, {n, blocks}, scales);
  if (zero_points) graph += initializer("zeros", UINT8, {n, (blocks * bits + 7) / 8}, zero_points);
  auto model = number(1, 10) + text(7, graph) + text(8, number(2, 21)) +
               text(8, text(1, "com.microsoft") + number(2, 1));

  static auto& environment = *new Ort::Env(ORT_LOGGING_LEVEL_ERROR);
  environment.DisableTelemetryEvents();
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads);
  auto* product = new Product{Ort::Session(environment, model.data(), model.size(), options)};
  product->binding.BindInput("x", view(x, m, k));
  product->binding.BindOutput("y", view(y, m, n));
  return product;
} catch (const Ort::Exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return nullptr;
}

void product_run(void* handle) {
  auto* product = static_cast<Product*>(handle);
  product->session.Run(product->options, product->binding);
}

void product_free(void* handle) { delete static_cast<Product*>(handle); }
}
