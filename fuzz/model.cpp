// Finds a model's outline, reads it and imports its first segment. Any kiln::Error is a sound answer.
#include "base/error.h"
#include "kiln/outline.h"
#include "onnx/trace/boundary.h"
#include "runtime/memory_source.h"

namespace kiln {
namespace {

constexpr int64_t kDynamicSize = 2;
constexpr int64_t kMaxHostElements = 64;

/// A small input is on the host and all ones, so that it can decide shapes.
onnx::LiveTensor made_up(const onnx::ValueInfo& input) {
  onnx::LiveTensor tensor{.dtype = input.dtype.value_or(DType::Float32), .storage = std::make_shared<int>()};
  double count = 1;
  for (const onnx::Dimension& dimension : input.shape.value_or(std::vector<onnx::Dimension>())) {
    count *= static_cast<double>(tensor.dims.emplace_back(dimension.size < 0 ? kDynamicSize : dimension.size));
  }
  if (count > kMaxHostElements) return tensor;
  const auto bytes = std::make_shared<Bytes>(byte_size(tensor.dtype, kMaxHostElements));
  const Scalar one = is_float(tensor.dtype) ? Scalar{.real = 1} : Scalar{.integer = 1};
  for (int64_t i = 0; i < kMaxHostElements; ++i) write_element(tensor.dtype, bytes->data(), i, one);
  tensor.host = {bytes, bytes->data()};
  return tensor;
}

void import(std::span<const std::byte> file) {
  const auto source = std::make_shared<runtime::MemorySource>(Bytes(file.begin(), file.end()));
  for (const auto next_step = host::start_outline(source); next_step().size > 0;) {
  }
  const onnx::Program program = onnx::load(onnx::read_model(source));
  onnx::Frame frame;
  for (const onnx::ValueInfo& input : program.inputs) frame.values.push_back({input.kind, {made_up(input)}});
  onnx::Tracer tracer(program);
  tracer.trace(frame).get();
}

}  // namespace
}  // namespace kiln

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::byte* data, size_t size) {
  try {
    kiln::import({data, size});
  } catch (const kiln::Error&) {
    return 0;
  }
  return 0;
}
