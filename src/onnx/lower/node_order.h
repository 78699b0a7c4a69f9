#pragma once

#include "onnx/read/model.h"

namespace kiln::onnx {

/// The graph's nodes, each after those whose outputs it or its subgraphs read, and otherwise in the file's order.
/// Refuses a cycle.
std::vector<const NodeProto*> sorted_nodes(const GraphProto& graph);

/// The node's name, or that of its first output where it has none.
std::string_view name_of(const NodeProto& node);

/// The node's inputs, and what its subgraphs take from outside.
std::vector<std::string_view> names_read_by(const NodeProto& node);

}  // namespace kiln::onnx
