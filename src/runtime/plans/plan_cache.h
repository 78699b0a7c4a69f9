#pragma once

#include "exec/executable.h"
#include "onnx/trace/tracer.h"
#include "runtime/plans/size_class.h"

namespace kiln::runtime {

/// A segment as it was before the compiler rewrote it. Its plans, one for each size class, are its variants.
struct TracedSegment {
  static constexpr int kMaxVariants = 8;

  /// With a graph of its own, whose symbols have the hints `symbols`, if there are any. They satisfy its guards.
  static onnx::Segment copy(const onnx::Segment& segment, std::span<const int64_t> symbols = {});

  onnx::Segment segment;
  int variants = 1;
  /// Set while a variant compiles, and for good if one has failed to.
  bool is_closed = false;
};

/// A traced segment and what runs it.
struct CompiledSegment {
  onnx::Segment segment;
  /// Null where the segment computes nothing, or is for the reference evaluator.
  std::unique_ptr<exec::Executable> executable;
  /// Whether a run had to wait for segment.read_back, which may also be on the host already.
  bool has_read_back = false;
  /// Whether its results have been compared with the CPU's, where the session's options ask for that.
  bool is_verified = false;
  /// Null unless it runs on a GPU.
  std::shared_ptr<TracedSegment> traced;
  SizeClass sizes;
  /// As in the Target that it was compiled for.
  bool saves_memory = false;
  /// What its runs outside `sizes` count for, since they last called for a plan.
  double misfits = 0;
  /// The caller's own so far, their work, when the first was submitted, and whether a tuner has taken it on.
  int64_t runs = 0;
  double work = 0;
  double first_run_at = 0;
  bool is_tuned = false;
};

using SegmentRef = std::shared_ptr<CompiledSegment>;

/// What a session has traced and compiled for one choice of outputs.
struct PlanCache {
  /// For each place in the program where a segment starts. The variants of one count once.
  static constexpr size_t kMaxSegments = 16;

  /// Of those that hold for the frame, the one compiled for the nearest sizes, with its symbols in `symbols`; else
  /// null.
  SegmentRef find(const onnx::Frame& frame, onnx::Ints& symbols);
  void add(int position, SegmentRef compiled);
  /// Puts a variant beside `known`, or in its place. Does nothing unless `known` is here.
  void add_variant(const SegmentRef& known, SegmentRef variant, bool replaces);

  onnx::Tracer tracer;
  /// By position, the latest used first.
  std::map<int, std::vector<SegmentRef>> segments;
};

}  // namespace kiln::runtime
