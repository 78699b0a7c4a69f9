#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

constexpr int kMostLayers = 16;

void factor_scale(Compilation& compilation, int id) {
  graph::Graph& graph = compilation.graph;
  const Exprs reduce_axes = reduce_axes_of(graph[id]);
  const auto is_same_for_all_terms = [&](const Expr& factor) { return vars_used(reduce_axes, factor).empty(); };
  Expr weights = graph[id].body[1];
  Expr scale = cast(Type::F32, 1);
  for (int layer = 0; layer < kMostLayers; ++layer) {
    const Expr whole = weights;
    if (whole.op() == Op::Load && whole->dtype == DType::Float32 && graph[whole->id].kind == Kind::Map) {
      weights = substitute(graph[whole->id].body[0], whole->args);
    } else if ((whole.op() == Op::Mul || whole.op() == Op::Div) && is_same_for_all_terms(whole.arg(1))) {
      scale = binary(whole.op(), scale, whole.arg(1));
      weights = whole.arg(0);
    } else if (whole.op() == Op::Mul && is_same_for_all_terms(whole.arg(0))) {
      scale = scale * whole.arg(0);
      weights = whole.arg(1);
    }
  }
  if (scale.is(1) || weights.op() != Op::Load || weights->dtype != DType::Float32) return;
  if (graph[weights->id].kind != Kind::Constant ||
      compilation.size(weights->id) <= compilation.threshold(plan::kMostFoldedElements))
    return;
  Definition sums = graph[id];
  sums.body[1] = weights;
  compilation.redefine(id, graph.add(std::move(sums))(axes_of(graph[id])) * scale);
}

}  // namespace

void factor_scales(Compilation& compilation) {
  const UseAnalysis analysis(compilation);
  for (const int id : analysis.order) {
    const Definition& tensor = compilation.graph[id];
    if (tensor.kind != Kind::Contract || tensor.dtype != DType::Float32 || analysis.is_constant[id]) continue;
    if (tensor.body[1].type() == Type::F32 && analysis.is_known_at_load(tensor.body[1])) factor_scale(compilation, id);
  }
}

}  // namespace kiln::compile
