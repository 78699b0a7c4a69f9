#include <cmath>

#include "compile/passes.h"
#include "compile/rewrite/contraction.h"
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

// By tensor: the most columns of the products that read it point by point, or kUnlimited if anything else does.
std::vector<double> columns_after(Compilation& compilation, const UseAnalysis& analysis) {
  std::vector<double> columns(compilation.graph.size());
  for (auto id = analysis.order.rbegin(); id != analysis.order.rend(); ++id) {
    const Definition& reader = compilation.graph[*id];
    if (analysis.is_output[*id] || analysis.consumers[*id] > 1) columns[*id] = kUnlimited;
    for (const int operand : analysis.operands[*id]) {
      const double size = compilation.size(operand);
      columns[operand] = kUnlimited;
      if (reader.kind == Kind::Map && size == compilation.size(*id)) columns[operand] = columns[*id];
      if (reader.kind == Kind::Contract && reader.shape.size() > 2 && reader.body[0].op() == Op::Load &&
          reader.body[0]->id == operand)
        columns[operand] = compilation.size(*id) * compilation.count(reader.extents) / size;
    }
  }
  return columns;
}

// Each tile of the product computes a depthwise convolution anew, which must cost less than storing it.
bool suits_loads_of_product(const Compilation& compilation, int id, double columns) {
  constexpr double kLoadsOfTap = 3;  // a pixel, a weight, and about as much for the padding and the sum
  const DeviceProfile& profile = compilation.profile();
  const DeviceProfile::Fusion& fusion = profile.fusion;
  const Definition& tensor = compilation.graph[id];
  const double size = compilation.size(id);
  const double cost = kLoadsOfTap * fusion.load_cost * compilation.count(tensor.extents) * size;
  return columns <= profile.rewrites.most_columns_after_taps &&
         (std::ceil(columns / fusion.tile_reuse) - 1) * cost < fusion.dispatch_cost + fusion.round_trip_cost * size &&
         !Contraction(compilation, tensor).is_gemm;
}

}  // namespace

Task<> unroll_reductions(Compilation& compilation) {
  graph::Graph& graph = compilation.graph;
  const DeviceProfile::Rewrites& tuning = compilation.profile().rewrites;
  std::vector<bool> is_empty(graph.size());
  const UseAnalysis analysis(compilation);
  const std::vector<double> columns = columns_after(compilation, analysis);
  co_await for_each(analysis.order, [&](int id) {
    Definition& tensor = graph[id];
    const Expr zero = cast(compute_type(tensor.dtype), 0);
    is_empty[id] = product(tensor.shape).is(0);
    if (is_empty[id] && tensor.kind != Kind::Input) compilation.redefine(id, zero);
    for (Expr& body : tensor.body) {
      body = replace_loads(body, [&](const Expr& read) { return is_empty[read->id] ? cast(read.type(), 0) : read; });
    }
    if (tensor.kind != Kind::Reduce && tensor.kind != Kind::Contract) return;
    const auto terms = product(tensor.extents).integer();
    if (!terms) return;
    const bool is_short =
        *terms <= (tensor.kind == Kind::Reduce ? tuning.most_unrolled_terms : tuning.most_unrolled_products);
    const bool has_few_taps = tensor.kind == Kind::Contract && *terms <= tuning.most_inlined_taps;
    if (!is_short && !(has_few_taps && suits_loads_of_product(compilation, id, columns[id]))) return;
    compilation.redefine(id, unrolled(graph::expand(graph, tensor), tensor.reducer.value_or(Reducer::Sum), *terms));
  });
}

}  // namespace kiln::compile
