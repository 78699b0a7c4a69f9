#pragma once

#include "compile/compilation.h"

namespace kiln::compile {

/// How a weight follows from these Maps, which read it, if it does. The Loads name tensors.
std::optional<plan::Inverse> inverse_of(const graph::Graph& graph, int weight, const std::vector<int>& packed);

/// For each large weight that a run reads only rearranged, and that has lost nothing by it but a rounding to
/// float16: how to get it back. The Loads name tensors.
std::vector<plan::Inverse> invert_packing(Compilation& compilation, const UseAnalysis& analysis);

}  // namespace kiln::compile
