#include "compile/passes.h"

namespace kiln::compile {
namespace {

bool follows_its_past(Compilation& compilation, const UseAnalysis& analysis, const Definition& tensor) {
  if (tensor.kind != Kind::Concat) return false;
  const int past = tensor.operands[0];
  return compilation.graph[past].kind == Kind::Input && compilation.graph[past].shape[tensor.axis]->has_symbol &&
         !analysis.is_output[past] && compilation.info(past).alias.tensor < 0;
}

}  // namespace

void grow_caches(Compilation& compilation) {
  graph::Graph& graph = compilation.graph;
  const UseAnalysis analysis(compilation);
  for (const int id : graph.outputs) {
    Definition& whole = graph[id];
    if (!follows_its_past(compilation, analysis, whole)) continue;
    const std::span<const Expr> shape = whole.shape;
    const int past = whole.operands[0];
    const Expr entry_bits = product(shape.subspan(whole.axis + 1)) * bits_of(whole.dtype);
    if (bits_of(whole.dtype) < 8 || !graph.symbols.decide(eq(entry_bits % 32, 0))) {
      compilation.refuse(id, "not grown in place: its entries would share words of memory");
      continue;
    }
    plan::Cache cache{.rows = product(shape.first(whole.axis)),
                      .entry_bytes = entry_bits / 8,
                      .past = graph[past].shape[whole.axis],
                      .length = shape[whole.axis]};
    const Expr steps = max(ceil_div(cache.length, plan::Cache::kStep), kSymbolRange.min);
    const Expr least_bytes = cache.rows * cache.entry_bytes * steps * plan::Cache::kStep;
    if (!graph.symbols.decide(least_bytes <= compilation.target.max_binding_bytes)) {
      compilation.refuse(id, "not grown in place: it is larger than a binding");
      continue;
    }
    cache.steps = graph.symbols.add(graph.symbols.hint(steps));
    compilation.info(id).cache = std::move(cache);
    compilation.info(past).alias = {id, 0};
    write_in_place(compilation, id, 1);
  }
}

}  // namespace kiln::compile
