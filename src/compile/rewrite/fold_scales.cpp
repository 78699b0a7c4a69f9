#include <algorithm>

#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

// Each Map of a chain repeats the formulas of those before it.
constexpr int kMostNodes = 256;

// scale * x + offset
struct Affine {
  Expr scale;
  Expr offset;
};

std::optional<Affine> as_affine(const UseAnalysis& analysis, const Expr& value, const Expr& x) {
  if (value == x) return Affine{cast(Type::F32, 1), cast(Type::F32, 0)};
  if (value.op() < Op::Add || value.op() > Op::Div) return std::nullopt;
  const bool is_left = analysis.is_known_at_load(value.arg(1));
  const bool commutes = value.op() == Op::Add || value.op() == Op::Mul;
  if (!is_left && !(commutes && analysis.is_known_at_load(value.arg(0)))) return std::nullopt;
  const Expr& known = value.arg(is_left ? 1 : 0);
  auto inner = as_affine(analysis, value.arg(is_left ? 0 : 1), x);
  if (!inner) return std::nullopt;
  const bool scales = value.op() == Op::Mul || value.op() == Op::Div;
  if (scales) inner->scale = binary(value.op(), inner->scale, known);
  if (!scales || !inner->offset.is(0)) inner->offset = binary(value.op(), inner->offset, known);
  return inner;
}

// Scaled float16 weights could leave the type's range, and quantised ones must stay packed.
bool has_float32_weights(const UseAnalysis& analysis, const Definition& tensor) {
  if (tensor.kind != Kind::Contract || tensor.dtype != DType::Float32) return false;
  const Expr& weights = tensor.body[1];
  for (const Expr& read : loads_in(weights)) {
    if (read->dtype != DType::Float32 || analysis.is_dequantised[read->id]) return false;
  }
  return weights->has_load && analysis.is_known_at_load(weights);
}

// The only load of something that is not constant, if there is just one.
Expr varying_load(const UseAnalysis& analysis, const Expr& body) {
  Expr found;
  for (const Expr& read : loads_in(body)) {
    if (analysis.is_constant[read->id]) continue;
    if (found.defined()) return {};
    found = read;
  }
  return found;
}

}  // namespace

void fold_scales(Compilation& compilation) {
  graph::Graph& graph = compilation.graph;
  const UseAnalysis analysis(compilation);
  // For a contraction, and for each Map that only adds constants to it: its load, and the Map's value in terms of it.
  std::unordered_map<int, std::pair<Expr, Expr>> sums;
  for (const int id : analysis.order) {
    Definition& tensor = graph[id];
    if (has_float32_weights(analysis, tensor) && !analysis.is_constant[id]) {
      const Expr sum = load(id, tensor.dtype, axes_of(tensor));
      sums[id] = {sum, sum};
    }
    if (tensor.kind != Kind::Map || tensor.dtype != DType::Float32) continue;
    const Expr read = varying_load(analysis, tensor.body[0]);
    if (!read.defined() || !sums.contains(read->id)) continue;
    if (analysis.consumers[read->id] != 1 || !is_pointwise(graph, tensor, read)) continue;
    const auto [sum, before] = sums[read->id];
    Expr value = replace_loads(tensor.body[0], [&](const Expr& other) { return other == read ? before : other; });
    const auto affine = as_affine(analysis, value, sum);
    if (!affine) continue;
    if (!affine->scale.is(1)) {
      Expr& weights = graph[sum->id].body[1];
      const bool is_per_channel = affine->scale->has_load && (affine->scale->vars & ~weights->vars) == 0;
      if (!is_per_channel || loads_in(weights * affine->scale).size() >= compilation.target.max_bindings) continue;
      // Scaled weights do not give the originals back, which would have to be kept beside them.
      const auto is_small = [&](const Expr& read) { return compilation.size(read->id) <= plan::kMostFoldedElements; };
      const bool scales_weights = std::ranges::all_of(loads_in(weights), is_small);
      if (scales_weights) weights = weights * affine->scale;
      tensor.body[0] = value = (scales_weights ? sum : sum * affine->scale) + affine->offset;
    }
    int nodes = 0;
    visit({&value, 1}, [&](const Expr&) { ++nodes; });
    if (nodes <= kMostNodes) sums[id] = {sum, value};
  }
}

}  // namespace kiln::compile
