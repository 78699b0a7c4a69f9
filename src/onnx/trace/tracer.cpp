#include "onnx/trace/tracer.h"

#include <algorithm>

#include "onnx/trace/trace.h"

namespace kiln::onnx {
namespace {

/// Reals that have had more values than this are data, not settings, and a plan for each would never be used again.
constexpr size_t kMaxGuardedVariants = 8;
/// A segment that has been traced this often probably has a guard on each of its counts.
constexpr int kMaxTracesOfCounts = 6;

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
        if (first[axis] == 0 && now[axis] > 0) growing.insert({value, item, axis});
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

int counted_values(const Frame& frame) {
  return static_cast<int>(std::ranges::count_if(frame.values, [](const LiveValue& value) {
    return !value.tensors.empty() && (value.tensors[0].counted_axes | value.tensors[0].counted_elements) != 0;
  }));
}

/// An error that may be due to widened counts sets `has_failed` instead.
bool step(Trace& trace, const Assumptions& assumptions, bool& has_failed) {
  try {
    return trace.step();
  } catch (const Error&) {
    if (!assumptions.widens_counts) throw;
    has_failed = true;
    return false;
  }
}

/// Gives the compiler the true counts, if the segment holds for them.
bool adopts_sizes(const Segment& segment, const Frame& frame) {
  const std::optional<Ints> symbols = segment.bind(frame);
  if (symbols) segment.graph->symbols.set_hints(*symbols);
  return symbols.has_value();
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
      // A plan for one count alone hands on constants.
      tensor.counted_axes = seen.counted_axes |= tensor.counted_axes;
      tensor.dynamic_axes |= seen.dynamic_axes | seen.counted_axes;
      if (frame.position == 0) tensor.dynamic_axes |= declared_dynamic_axes(program_.inputs.at(value));
    }
  }
  return frame;
}

Task<Segment> Tracer::trace(Frame frame) {
  frame = generalised(std::move(frame));
  History& history = history_[frame.position];
  const int counts = counted_values(frame);
  separates_counts_ = separates_counts_ || (counts > 1 && ++history.traces > kMaxTracesOfCounts);
  const bool may_guard_reals = history.guarded_reals.size() < kMaxGuardedVariants;
  for (bool widens_counts = counts > 0;; widens_counts = false) {
    Assumptions assumptions{.first_reals = history.first_reals,
                            .growing = growing_dims(history.first_seen, frame),
                            .widens_counts = widens_counts,
                            .separates_counts = separates_counts_};
    while (true) {
      bool has_failed = false;
      Trace trace(program_, frame, assumptions, may_guard_reals, *profile_);
      do {
        co_await Yield();
      } while (step(trace, assumptions, has_failed));
      if (has_failed) break;
      std::optional<Segment> segment = trace.result();
      if (!segment) continue;
      if (widens_counts && !adopts_sizes(*segment, frame)) break;
      if (may_guard_reals) add_variant(history.guarded_reals, guarded_reals(*segment));
      history.first_reals = std::move(assumptions.first_reals);
      co_return std::move(*segment);
    }
  }
}

}  // namespace kiln::onnx
