#pragma once

#include "ir/graph/graph.h"
#include "ir/plan/plan.h"

namespace kiln::plan {

/// Throws unless each kernel has the parts of its kind, and uses only Vars and results that exist where it does.
/// Loads are to name the graph's tensors.
void verify_kernels(const Plan& plan, const graph::Graph& graph);

/// Likewise where they name buffers. Each is also to be written before it is read, and alone in its slot meanwhile.
void verify(const Plan& plan, int max_bindings);

}  // namespace kiln::plan
