#pragma once

#include <gtest/gtest.h>

#include "onnx/trace/tracer.h"
#include "reference/reference.h"
#include "runtime/memory_source.h"
#include "support/model_writer.h"

namespace kiln::testing {

template <class T>
onnx::LiveTensor on_host(DType dtype, const Dims& dims, const std::vector<T>& values) {
  const auto bytes = std::make_shared<Bytes>(bytes_from(values));
  return {.dtype = dtype, .dims = dims, .host = {bytes, bytes->data()}};
}

inline onnx::LiveTensor on_gpu(onnx::LiveTensor tensor) {
  tensor.storage = std::const_pointer_cast<std::byte>(std::exchange(tensor.host, nullptr));
  return tensor;
}

inline const std::byte* data_of(const onnx::LiveTensor& tensor) {
  return tensor.host ? tensor.host.get() : static_cast<const std::byte*>(tensor.storage.get());
}

inline int64_t count_of(const Dims& dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) count *= dim;
  return count;
}

template <class T>
std::vector<T> values_of(const onnx::LiveTensor& tensor) {
  return values_in<T>(data_of(tensor), count_of(tensor.dims));
}

/// Runs a model as the runtime would, with the reference evaluator standing in for the GPU, and counts what it took.
class TracedModel {
 public:
  explicit TracedModel(const Fields& graph, const onnx::LoadOptions& options = {})
      : tracer_(onnx::load(onnx::read_model(std::make_shared<runtime::MemorySource>(model_of(graph))), options)) {}

  /// All that have been traced.
  std::deque<onnx::Segment> segments;
  // Of the latest run.
  int segments_run = 0;
  std::vector<int64_t> elements_read_back;

  std::vector<onnx::LiveTensor> run(const std::vector<onnx::LiveTensor>& inputs) {
    onnx::Frame frame{.run = ++runs_};
    for (const onnx::LiveTensor& tensor : inputs) frame.values.push_back({onnx::ValueKind::Tensor, {tensor}});
    elements_read_back.clear();
    for (segments_run = 0; !frame.finished; ++segments_run) frame = step(frame);
    std::vector<onnx::LiveTensor> outputs;
    for (const onnx::LiveValue& value : frame.values) outputs.push_back(value.tensors.at(0));
    return outputs;
  }

 private:
  onnx::Frame step(const onnx::Frame& frame) {
    for (const onnx::Segment& segment : segments) {
      if (const auto symbols = segment.bind(frame)) return compute(segment, frame, *symbols);
    }
    const onnx::Segment& segment = segments.emplace_back(tracer_.trace(frame).get());
    return compute(segment, frame, segment.bind(frame).value());
  }

  onnx::Frame compute(const onnx::Segment& segment, const onnx::Frame& frame, const onnx::Ints& symbols) {
    onnx::Frame next = segment.advance(frame, symbols);
    std::vector<const std::byte*> inputs;
    for (const onnx::Place place : segment.inputs) inputs.push_back(data_of(frame[place]));
    std::vector<Bytes> results = reference::evaluate(*segment.graph, segment.graph->outputs, inputs, symbols);
    if (segment.checks_indices()) segment.index_check(symbols)(results.back().data());
    for (size_t i = 0; i < segment.outputs.size(); ++i) {
      const auto bytes = std::make_shared<Bytes>(std::move(results[i]));
      next[segment.outputs[i]].storage = {bytes, bytes->data()};
    }
    for (const onnx::Place place : segment.read_back) {
      onnx::LiveTensor& tensor = next[place];
      if (tensor.host) continue;
      tensor.host = std::static_pointer_cast<const std::byte>(tensor.storage);
      elements_read_back.push_back(count_of(tensor.dims));
    }
    return next;
  }

  onnx::Tracer tracer_;
  uint32_t runs_ = 0;
};

}  // namespace kiln::testing
