#pragma once

#include "exec/executable.h"
#include "onnx/trace/tracer.h"

namespace kiln::runtime {

/// A traced segment and what runs it.
struct CompiledSegment {
  onnx::Segment segment;
  /// Null where the segment computes nothing, or is for the reference evaluator.
  std::unique_ptr<exec::Executable> executable;
  /// Whether a run had to wait for segment.read_back, which may also be on the host already.
  bool has_read_back = false;
  /// Whether its results have been compared with the CPU's, where the session's options ask for that.
  bool is_verified = false;
};

using SegmentRef = std::shared_ptr<CompiledSegment>;

/// What a session has traced and compiled for one choice of outputs.
struct PlanCache {
  /// For each place in the program where a segment starts.
  static constexpr size_t kMaxSegments = 16;

  /// One that holds for the frame, with its symbols in `symbols`; else null.
  SegmentRef find(const onnx::Frame& frame, onnx::Ints& symbols);
  void add(int position, SegmentRef compiled);

  onnx::Tracer tracer;
  /// By position, the latest used first.
  std::map<int, std::vector<SegmentRef>> segments;
};

}  // namespace kiln::runtime
