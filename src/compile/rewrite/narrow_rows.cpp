#include <algorithm>

#include "compile/passes.h"
#include "compile/rewrite/attention.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

/// Fewer rows than this share of all are worth their own kernels.
constexpr int64_t kLeastSaving = 4;

struct Window {
  Expr start;
  Expr count;

  bool operator==(const Window&) const = default;
};

bool is_formula(const Definition& tensor) {
  return tensor.kind == Kind::Map || tensor.kind == Kind::Reduce || tensor.kind == Kind::Contract;
}

/// The positions that an index takes, if they are neighbours.
std::optional<Window> window_of(const Definition& reader, const Expr& index) {
  if (is_uniform(index)) return Window{index, 1};
  const Exprs vars = vars_used(reader, index);
  if (vars.size() != 1 || !is_uniform(index - vars[0])) return std::nullopt;
  return Window{index - vars[0], vars[0].arg(0)};
}

std::optional<Window> common_window(const graph::Graph& graph, int id, int axis, const std::vector<int>& readers) {
  std::optional<Window> common;
  for (const int reader : readers) {
    if (!is_formula(graph[reader])) return std::nullopt;
    for (const Expr& read : loads_in(graph[reader].body)) {
      if (read->id != id) continue;
      const std::optional<Window> window = window_of(graph[reader], read.arg(axis));
      if (!window || (common && common != window)) return std::nullopt;
      common = window;
    }
  }
  return common;
}

void narrow(graph::Graph& graph, int id, int axis, const Window& window, const std::vector<int>& readers) {
  Exprs values(axis + 1);
  values[axis] = var(axis, window.count) + window.start;
  graph[id].shape[axis] = window.count;
  for (Expr& part : graph[id].body) part = substitute(part, values);
  const auto moved = [&](const Expr& read) {
    if (read->id != id) return read;
    Exprs index = read->args;
    index[axis] = index[axis] - window.start;
    return load(id, read->dtype, std::move(index));
  };
  for (const int reader : readers) {
    for (Expr& part : graph[reader].body) part = replace_loads(part, moved);
  }
}

}  // namespace

void narrow_rows(Compilation& compilation) {
  graph::Graph& graph = compilation.graph;
  Symbols& symbols = graph.symbols;
  if (symbols.hints().empty() || !symbols.counters().empty()) return;
  const UseAnalysis analysis(compilation);
  std::vector<std::vector<int>> readers(graph.size());
  for (auto id = analysis.order.rbegin(); id != analysis.order.rend(); ++id) {
    const Definition& tensor = graph[*id];
    for (const int operand : analysis.operands[*id]) readers[operand].push_back(*id);
    const bool can_narrow = (is_formula(tensor) || tensor.kind == Kind::Attention) && !analysis.is_output[*id];
    for (int axis = 0; axis < std::ssize(tensor.shape) && can_narrow; ++axis) {
      const Expr extent = tensor.shape[axis];
      if (tensor.kind == Kind::Attention && axis == channel_axis(tensor)) continue;
      const std::optional<Window> window =
          extent->has_symbol ? common_window(graph, *id, axis, readers[*id]) : std::nullopt;
      if (!window || kLeastSaving * symbols.hint(window->count) > symbols.hint(extent)) continue;
      // A padding reads past the end, and discards that.
      if (symbols.decide(window->start >= 0 && window->start + window->count <= extent))
        narrow(graph, *id, axis, *window, readers[*id]);
    }
  }
}

}  // namespace kiln::compile
