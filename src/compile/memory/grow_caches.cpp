#include "compile/passes.h"

namespace kiln::compile {
namespace {

bool follows_its_past(Compilation& unit, const UseAnalysis& survey, const Definition& tensor) {
  if (tensor.kind != Kind::Concat) return false;
  const int past = tensor.operands[0];
  return unit.graph[past].kind == Kind::Input && unit.graph[past].shape[tensor.axis]->has_symbol &&
         !survey.is_output[past] && unit.notes(past).home.tensor < 0;
}

}  // namespace

void grow_caches(Compilation& unit) {
  graph::Graph& graph = unit.graph;
  const UseAnalysis survey(unit);
  for (const int id : graph.outputs) {
    Definition& whole = graph[id];
    if (!follows_its_past(unit, survey, whole)) continue;
    const std::span<const Expr> shape = whole.shape;
    const int past = whole.operands[0];
    const Expr entry_bits = product(shape.subspan(whole.axis + 1)) * bits_of(whole.dtype);
    if (bits_of(whole.dtype) < 8 || !graph.symbols.decide(eq(entry_bits % 32, 0))) {
      unit.refuse(id, "not grown in place: its entries would share words of memory");
      continue;
    }
    plan::Cache cache{.rows = product(shape.first(whole.axis)),
                      .entry_bytes = entry_bits / 8,
                      .past = graph[past].shape[whole.axis],
                      .length = shape[whole.axis]};
    const Expr steps = max(ceil_div(cache.length, plan::Cache::kStep), kSymbolRange.min);
    const Expr least_bytes = cache.rows * cache.entry_bytes * steps * plan::Cache::kStep;
    if (!graph.symbols.decide(least_bytes <= unit.target.max_binding_bytes)) {
      unit.refuse(id, "not grown in place: it is larger than a binding");
      continue;
    }
    cache.steps = graph.symbols.add(graph.symbols.hint(steps));
    unit.notes(id).cache = std::move(cache);
    unit.notes(past).home = {id, 0};
    write_in_place(unit, id, 1);
  }
}

}  // namespace kiln::compile
