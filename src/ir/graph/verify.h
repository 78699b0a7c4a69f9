#pragma once

#include "ir/graph/graph.h"

namespace kiln::graph {

/// Throws unless each tensor that the outputs need is defined as graph.h says, and none depends on itself.
void verify(const Graph& graph);

/// Throws unless a Load has the rank and the type of a tensor.
void verify_load(const Graph& graph, const Expr& read);

}  // namespace kiln::graph
