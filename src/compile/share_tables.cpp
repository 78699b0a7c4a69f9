#include <algorithm>

#include "compile/passes.h"

namespace kiln::compile {
namespace {

// A second copy of less than this matters less than reading each in its best order.
constexpr double kLeastElements = 1 << 18;

// The packed tensor's index in terms of its source's axes, if packing only reorders those, or cuts one into panels.
std::optional<Exprs> inverse_order(const Definition& packed, const Definition& source) {
  const Exprs& order = packed.body[0]->args;
  const Exprs axes = axes_of(source);
  const Exprs own = axes_of(packed);
  const auto cut = std::ranges::find(order, own.front() * plan::kPanelColumns + own.back()) - order.begin();
  const bool in_panels = cut < std::ssize(order);
  if (order.size() + (in_panels ? 1 : 0) != own.size() || packed.dtype != source.dtype) return std::nullopt;
  // The panels of a slice do not hold the whole source.
  if (in_panels && packed.shape.front() != ceil_div(source.shape[cut], plan::kPanelColumns)) return std::nullopt;
  Exprs index;
  for (const Expr& axis : own) {
    if (in_panels && (axis == own.front() || axis == own.back())) {
      index.push_back(axis == own.back() ? axes[cut] % plan::kPanelColumns : axes[cut] / plan::kPanelColumns);
      continue;
    }
    const auto position = std::ranges::find(order, axis) - order.begin();
    if (axis.op() != Op::Var || position == std::ssize(order) || axis.arg(0) != source.shape[position])
      return std::nullopt;
    index.push_back(axes[position]);
  }
  return index;
}

}  // namespace

void share_tables(Unit& unit) {
  graph::Graph& graph = unit.graph;
  const Survey survey(unit);
  for (const int id : survey.order) {
    if (!unit.notes(id).is_packed || graph[id].body[0].op() != Op::Load) continue;
    const Expr read = graph[id].body[0];
    const int table = read->id;
    if (graph[table].kind != Kind::Constant || survey.consumers[table] < 2 ||
        unit.size(table) < unit.threshold(kLeastElements))
      continue;
    const std::optional<Exprs> index = inverse_order(graph[id], graph[table]);
    if (!index) continue;
    graph[id].body[0] = load(graph.add(graph[table]).id(), read->dtype, read->args);
    unit.redefine(table, load(id, read->dtype, *index));
  }
}

}  // namespace kiln::compile
