#pragma once

#include "base/task.h"
#include "compile/compilation.h"

namespace kiln::compile {

/// The plan that computes graph.outputs, which needs no float64 but in constants and shape arithmetic. The graph is
/// rewritten on the way, and graph.symbols may gain guards.
Task<plan::Plan> compile(graph::Graph& graph, Target target, bool is_last_segment = true);

/// Runs the passes in order, up to the one named `last` if any is.
Task<> run_passes(Compilation& compilation, std::string_view last = {});

}  // namespace kiln::compile
