#include "onnx/trace/tracer.h"

#include <algorithm>

#include "onnx/trace/trace.h"

namespace kiln::onnx {
namespace {

/// Reals that have had more values than this are data, not settings, and a plan for each would never be used again.
constexpr size_t kMaxGuardedVariants = 8;

struct Attempts {
  Frame frame;
  Assumptions assumptions;
  std::optional<Trace> current;
};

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

Stepwise<Segment> Tracer::trace(const Frame& frame) {
  const auto attempts = std::make_shared<Attempts>(generalised(frame));
  attempts->assumptions.growing = growing_dims(history_[frame.position].first_seen, frame);
  std::vector<Bytes>& variants = history_[frame.position].guarded_reals;
  const bool may_guard_reals = variants.size() < kMaxGuardedVariants;
  return [this, attempts, &variants, may_guard_reals]() -> std::optional<Segment> {
    std::optional<Trace>& trace = attempts->current;
    if (!trace) trace.emplace(program_, attempts->frame, attempts->assumptions, may_guard_reals, has_float64_);
    if (trace->step()) return std::nullopt;
    std::optional<Segment> segment = trace->result();
    trace.reset();
    if (!segment || !may_guard_reals) return segment;
    Bytes reals = guarded_reals(*segment);
    if (std::find(variants.begin(), variants.end(), reals) == variants.end()) variants.push_back(std::move(reals));
    return segment;
  };
}

}  // namespace kiln::onnx
