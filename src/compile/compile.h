#pragma once

#include <functional>

#include "device/target.h"
#include "ir/graph/graph.h"
#include "ir/plan/plan.h"

namespace kiln::compile {

/// To be called until it returns true. A page does its other work between the calls.
using Step = std::function<bool()>;
/// To be taken in order.
using Steps = std::vector<Step>;

/// The steps that fill `plan` with the computation of graph.outputs, which needs no float64 but in constants and shape
/// arithmetic. The graph is rewritten on the way, and graph.symbols may gain guards.
Steps compile(graph::Graph& graph, const plan::Target& target, plan::Plan& plan, bool is_last_segment = true);

}  // namespace kiln::compile
