#pragma once

#include "onnx/trace/tracer.h"

namespace kiln::onnx {

/// Ties a segment to whether some integers lie from `low` to `high`, which each run finds anew from its host inputs.
struct InputGuard {
  /// In the segment's graph.
  int tensor = 0;
  Expr low;
  Expr high;
  bool answer = false;
  /// Ends in a copy of that tensor. The compiler does not rewrite it.
  std::shared_ptr<graph::Graph> graph;
  std::vector<Place> inputs;

  bool holds(const Frame& frame, std::span<const int64_t> symbols) const;
};

struct Workspace;

/// The guard for a tensor that the host can compute in at most `max_work` steps, with its answer for this run's inputs.
std::optional<InputGuard> guard_range(Workspace& workspace, int tensor, const Expr& low, const Expr& high,
                                      double max_work);

}  // namespace kiln::onnx
