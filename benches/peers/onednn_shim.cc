// oneDNN's softmax and normalisations, behind the interface of ggml_shim.cc.
#include <omp.h>

#include <cstdint>
#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

namespace {
enum Layer { SOFTMAX, LAYER_NORM, RMS_NORM };

// A run goes through the C interface, which takes a list of arguments that is already made.
struct Operation {
  dnnl::engine engine{dnnl::engine::kind::cpu, 0};
  dnnl::stream stream{engine};
  dnnl::primitive primitive;
  std::vector<dnnl::memory> memories;
  std::vector<dnnl_exec_arg_t> arguments;

  void give(int role, const dnnl::memory::desc& shape, const float* data) {
    memories.emplace_back(shape, engine, const_cast<float*>(data));
    arguments.push_back({role, memories.back().get()});
  }
};
}  // namespace

extern "C" {
void* rows_new(int layer, float* y, const float* x, const float* gain, const float* bias, float eps,
               int64_t rows, int64_t width, int threads) {
  using Flags = dnnl::normalization_flags;
  using Tag = dnnl::memory::format_tag;
  const auto f32 = dnnl::memory::data_type::f32;
  const auto inference = dnnl::prop_kind::forward_inference;
  omp_set_num_threads(threads);
  auto* op = new Operation;
  const dnnl::memory::desc matrix({rows, width}, f32, Tag::ab), row({width}, f32, Tag::a);
  op->give(DNNL_ARG_DST, matrix, y);
  op->give(DNNL_ARG_SRC, matrix, layer == SOFTMAX ? y : x);
  if (layer == SOFTMAX) {
    op->primitive = dnnl::softmax_forward({op->engine, inference, dnnl::algorithm::softmax_accurate, matrix, matrix, 1});
    return op;
  }
  const auto flags = Flags::use_scale | (layer == LAYER_NORM ? Flags::use_shift : Flags::rms_norm);
  op->primitive = dnnl::layer_normalization_forward({op->engine, inference, matrix, matrix, eps, flags});
  op->give(DNNL_ARG_SCALE, row, gain);
  if (layer == LAYER_NORM) op->give(DNNL_ARG_SHIFT, row, bias);
  return op;
}

void rows_run(void* handle) {
  auto* op = static_cast<Operation*>(handle);
  dnnl_primitive_execute(op->primitive.get(), op->stream.get(), op->arguments.size(), op->arguments.data());
}

void rows_free(void* handle) { delete static_cast<Operation*>(handle); }
}
