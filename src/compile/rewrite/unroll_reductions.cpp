#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

Expr unrolled(const Definition& reduce, Reducer reducer, int64_t terms) {
  Expr total = identity_of(reducer, compute_type(reduce.dtype));
  for (int64_t term = 0; term < terms; ++term) {
    Exprs values(reduce.shape.size());
    for (Expr& step : unflatten_index(term, reduce.extents)) values.push_back(std::move(step));
    const Expr next = substitute(reduce.body[0], values);
    total = term == 0 ? next : combine(reducer, total, next);
  }
  return total;
}

}  // namespace

Task<> unroll_reductions(Compilation& compilation) {
  graph::Graph& graph = compilation.graph;
  const DeviceProfile::Rewrites& tuning = compilation.profile().rewrites;
  std::vector<bool> is_empty(graph.size());
  co_await for_each(UseAnalysis(compilation).order, [&](int id) {
    Definition& tensor = graph[id];
    const Expr zero = cast(compute_type(tensor.dtype), 0);
    is_empty[id] = product(tensor.shape).is(0);
    if (is_empty[id] && tensor.kind != Kind::Input) compilation.redefine(id, zero);
    for (Expr& body : tensor.body) {
      body = replace_loads(body, [&](const Expr& read) { return is_empty[read->id] ? cast(read.type(), 0) : read; });
    }
    if (tensor.kind != Kind::Reduce && tensor.kind != Kind::Contract) return;
    const auto terms = product(tensor.extents).integer();
    if (!terms || *terms > (tensor.kind == Kind::Reduce ? tuning.most_unrolled_terms : tuning.most_unrolled_products))
      return;
    compilation.redefine(id, unrolled(graph::expand(graph, tensor), tensor.reducer.value_or(Reducer::Sum), *terms));
  });
}

}  // namespace kiln::compile
