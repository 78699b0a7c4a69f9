#pragma once

#include "onnx/tracer.h"

namespace kiln::onnx {

/// Ties a segment to an answer of Node::is_filled_with, which each run finds anew from its host inputs.
struct InputGuard {
  /// In the segment's graph.
  int tensor = 0;
  Expr value;
  bool answer = false;
  /// Ends in a copy of that tensor. The compiler does not rewrite it.
  std::shared_ptr<graph::Graph> graph;
  std::vector<Place> inputs;

  bool holds(const Frame& frame, std::span<const int64_t> symbols) const;
};

}  // namespace kiln::onnx
