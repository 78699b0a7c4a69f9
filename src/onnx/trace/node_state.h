#pragma once

#include "onnx/lower/code.h"
#include "onnx/ops/folding.h"
#include "onnx/trace/entry.h"

namespace kiln::onnx {

/// What the nodes of one attempt at a segment share.
struct Workspace {
  Workspace(const Frame& frame, Assumptions& assumptions) : entry(frame, assumptions, *graph, *boundary) {}

  std::shared_ptr<graph::Graph> graph = std::make_shared<graph::Graph>();
  std::shared_ptr<Segment::Boundary> boundary = std::make_shared<Segment::Boundary>();
  Folder folder{*graph};
  Entry entry;
  /// Follows boundary->index_checks: an Int64 scalar for each, which holds an index that is out of range, if any is.
  Tensors bad_indices;
  /// The extent that each tensor of indices was last checked against.
  std::unordered_map<int, Exprs> checked_indices;
  /// A clause for the error of any later node.
  std::string overrun;
};

/// Adds to the graph the output that Segment::checks_indices stands for, if there is anything to check.
void add_index_record(Workspace& workspace);

/// Thrown where a node asks for the elements of an input that the trace does not know.
struct ValueNeeded {
  int input = 0;
};

struct Node::State {
  Workspace& workspace;
  const Instruction& instruction;
  std::vector<Value> inputs;
  /// The place of the instruction in its program.
  int position = 0;

  /// In the compute type. Throws ValueNeeded where they are not known.
  Exprs needed_elements(int position);
};

}  // namespace kiln::onnx
