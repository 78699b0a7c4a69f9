#include "onnx/trace/tracer.h"

#include <algorithm>

#include "onnx/trace/trace.h"

namespace kiln::onnx {
namespace {

/// Reals that have had more values than this are data, not settings, and a plan for each would never be used again.
constexpr size_t kMaxGuardedVariants = 8;

uint32_t declared_dynamic_axes(const ValueInfo& input) {
  if (!input.shape) return UINT32_MAX;
  uint32_t axes = 0;
  for (size_t axis = 0; axis < input.shape->size(); ++axis) axes |= ((*input.shape)[axis].size < 0 ? 1U : 0U) << axis;
  return axes;
}

std::set<Assumptions::Number> growing_dims(const std::vector<LiveValue>& first_seen, const Frame& frame) {
  std::set<Assumptions::Number> growing;
  for (int value = 0; value < std::ssize(frame.values); ++value) {
    for (int item = 0; item < std::ssize(frame.values[value].tensors); ++item) {
      const Ints& first = first_seen[value].tensors[item].dims;
      const Ints& now = frame[{value, item}].dims;
      for (int axis = 0; axis < std::min(std::ssize(first), std::ssize(now)); ++axis) {
        if (first[axis] == 0 && now[axis] == 1) growing.insert({value, item, axis});
      }
    }
  }
  return growing;
}

Bytes guarded_reals(const Segment& segment) {
  Bytes bytes;
  for (const ValuePattern& value : segment.boundary->patterns) {
    for (const TensorPattern& tensor : value.tensors) {
      if (is_float(tensor.dtype)) bytes.insert(bytes.end(), tensor.bytes.begin(), tensor.bytes.end());
    }
  }
  return bytes;
}

void add_variant(std::vector<Bytes>& variants, Bytes reals) {
  if (std::ranges::find(variants, reals) == variants.end()) variants.push_back(std::move(reals));
}

}  // namespace

Frame Tracer::generalised(Frame frame) {
  std::vector<LiveValue>& first_seen = history_[frame.position].first_seen;
  first_seen.resize(frame.values.size());
  for (size_t value = 0; value < frame.values.size(); ++value) {
    std::vector<LiveTensor>& earlier = first_seen[value].tensors;
    for (size_t item = 0; item < frame.values[value].tensors.size(); ++item) {
      LiveTensor& tensor = frame.values[value].tensors[item];
      require(tensor.dims.size() <= kMaxRank, "expected a tensor of at most rank ", kMaxRank, ", got ", tensor.dims);
      if (item == earlier.size()) earlier.push_back({.dims = tensor.dims});
      LiveTensor& seen = earlier[item];
      if (seen.dims.size() != tensor.dims.size()) seen.dynamic_axes = UINT32_MAX;
      for (size_t axis = 0; axis < std::min(seen.dims.size(), tensor.dims.size()); ++axis) {
        seen.dynamic_axes |= (seen.dims[axis] != tensor.dims[axis] ? 1U : 0U) << axis;
      }
      tensor.dynamic_axes |= seen.dynamic_axes;
      if (frame.position == 0) tensor.dynamic_axes |= declared_dynamic_axes(program_.inputs.at(value));
    }
  }
  return frame;
}

Task<Segment> Tracer::trace(Frame frame) {
  frame = generalised(std::move(frame));
  History& history = history_[frame.position];
  Assumptions assumptions;
  assumptions.growing = growing_dims(history.first_seen, frame);
  const bool may_guard_reals = history.guarded_reals.size() < kMaxGuardedVariants;
  while (true) {
    Trace trace(program_, frame, assumptions, may_guard_reals, *profile_);
    do {
      co_await Yield();
    } while (trace.step());
    std::optional<Segment> segment = trace.result();
    if (!segment) continue;
    if (may_guard_reals) add_variant(history.guarded_reals, guarded_reals(*segment));
    co_return std::move(*segment);
  }
}

}  // namespace kiln::onnx
