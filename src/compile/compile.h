#pragma once

#include "graph/graph.h"
#include "plan/plan.h"
#include "plan/target.h"

namespace kiln::compile {

/// Plans the computation of graph.outputs, which needs no float64 but in constants and shape arithmetic.
/// The graph is rewritten on the way, and graph.symbols may gain guards.
plan::Plan compile(graph::Graph& graph, const plan::Target& target);

}  // namespace kiln::compile
