#pragma once

#include "base/task.h"
#include "ir/graph/graph.h"

namespace kiln::reference {

/// Computes the `wanted` tensors, and only what they need, in plain loops over the unfused graph.
/// `inputs` follows graph.inputs; those that nothing wanted reads may be null. All data is dense and row-major.
/// Float16 and bfloat16 keep float32 precision until a result is written.
std::vector<Bytes> evaluate(const graph::Graph& graph, std::span<const int> wanted,
                            std::span<const std::byte* const> inputs, std::span<const int64_t> symbols);

/// The same for tensors that read no input. It yields after each, so that a page gets its thread back.
Task<std::vector<Bytes>> evaluate_constants(const graph::Graph& graph, std::span<const int> wanted);

}  // namespace kiln::reference
