#pragma once

#include "base/task.h"
#include "device/target.h"
#include "ir/graph/graph.h"
#include "ir/plan/plan.h"

namespace kiln::compile {

/// The plan that computes graph.outputs, which needs no float64 but in constants and shape arithmetic. The graph is
/// rewritten on the way, and graph.symbols may gain guards.
Task<plan::Plan> compile(graph::Graph& graph, Target target, bool is_last_segment = true);

}  // namespace kiln::compile
