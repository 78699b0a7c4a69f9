#pragma once

#include <functional>

#include "graph/graph.h"
#include "plan/plan.h"
#include "plan/target.h"

namespace kiln::compile {

/// To be taken in order. A page does its other work between them.
using Steps = std::vector<std::function<void()>>;

/// The steps that fill `plan` with the computation of graph.outputs, which needs no float64 but in constants and shape
/// arithmetic. The graph is rewritten on the way, and graph.symbols may gain guards.
Steps compile(graph::Graph& graph, const plan::Target& target, plan::Plan& plan);

}  // namespace kiln::compile
