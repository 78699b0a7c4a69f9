#include <algorithm>

#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

/// A rotation reads two places of a projection, so it cannot be that one's epilogue.
bool needs_own_kernel(const Definition& entry) {
  const Exprs reads = loads_in(entry.body);
  return std::ranges::any_of(reads, [&](const Expr& read) {
    return std::ranges::count(reads, read->id, [](const Expr& other) { return other->id; }) > 1;
  });
}

/// The load that an attention's keys are, but for a scale.
Expr keys_of(const Definition& attention) {
  const Expr& keys = attention.body[plan::kKey];
  return keys.op() == Op::Mul && keys.arg(1).is_constant() ? keys.arg(0) : keys;
}

void defer(Compilation& compilation, int attention, const Expr& read) {
  graph::Graph& graph = compilation.graph;
  const Definition cache = graph[read->id];
  const int past = cache.operands[0];
  const int entry = cache.operands[1];
  Exprs index = read->args;
  const Expr is_cached = std::exchange(index[cache.axis], 0) < graph[past].shape[cache.axis];
  const Expr keys = select(is_cached, load(past, cache.dtype, read->args),
                           narrow(cache.dtype, substitute(graph[entry].body[0], index)));
  Expr& term = graph[attention].body[plan::kKey];
  term = rewrite(term, [&](const Expr& part) { return part == read ? keys : Expr(); });

  // Kernels follow the order of ids.
  const int last = graph.add(cache).id();
  compilation.info(last).cache = std::exchange(compilation.info(read->id).cache, {});
  compilation.info(past).alias.tensor = compilation.info(entry).alias.tensor = last;
  std::ranges::replace(graph.outputs, read->id, last);
}

}  // namespace

void defer_cache_writes(Compilation& compilation) {
  const graph::Graph& graph = compilation.graph;
  if (compilation.profile().fusion.most_branches == 1 || graph.symbols.hints().empty()) return;
  const UseAnalysis analysis(compilation);
  for (const int id : analysis.order) {
    const Expr read = graph[id].kind == Kind::Attention ? keys_of(graph[id]) : 0;
    if (read.op() != Op::Load || !compilation.info(read->id).cache || analysis.consumers[read->id] != 2) continue;
    const Definition& cache = graph[read->id];
    const Definition& entry = graph[cache.operands.back()];
    const Exprs reads = loads_in(graph[id].body);
    const bool is_read_once = std::ranges::count(reads, read->id, [](const Expr& any) { return any->id; }) == 1;
    Definition both = graph[id];
    both.body.push_back(entry.body[0]);
    const bool has_room = std::ssize(graph::operands_of(both)) <= most_tensors_in_formula(compilation.target);
    if (cache.operands.size() == 2 && entry.shape[cache.axis].is(1) && is_read_once && has_room &&
        needs_own_kernel(entry))
      defer(compilation, id, read);
  }
}

}  // namespace kiln::compile
