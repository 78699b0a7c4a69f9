#include "onnx/ops/shape/overwriting.h"

#include <algorithm>

#include "ir/expr/rewrite.h"
#include "onnx/ops/shape/distinct_targets.h"

namespace kiln::onnx::ops {
namespace {

/// Each place finds the number of its last update, by an atomic maximum, and then fetches that update.
Tensor gather_last_updates(const Tensor& base, const Tensor& updates, const Index& target) {
  Graph& graph = base.graph();
  const Index steps = vars_over(updates.shape());
  // An axis of the updates that is an axis of the target needs no number. Whole slices along it share their winner.
  std::vector<std::optional<int>> target_axes(steps.size());
  Shape numbered = updates.shape();
  Shape contenders = updates.shape();
  Shape places = base.shape();
  for (int axis = 0; axis < base.rank(); ++axis) {
    if (target[axis].op() != Op::Var) continue;
    const int step = target[axis]->id;
    target_axes[step] = axis;
    numbered[step] = 1;
    const auto users = std::ranges::count_if(target, [&](const Expr& position) { return uses_var(position, step); });
    if (users == 1 && updates.dim(step) == base.dim(axis)) contenders[step] = places[axis] = 1;
  }
  const auto within = [](const Shape& shape, Index at) {
    for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = shape[axis].is(1) ? 0 : at[axis];
    return at;
  };
  const auto place_of = [&](const Index& at) {
    Index place;
    for (const Expr& position : target) place.push_back(substitute(position, at));
    return place;
  };
  const Tensor winners = graph.scatter(
      filled(graph, DType::Uint32, places, 0), contenders, place_of,
      [&](const Index& at) { return flatten_index(within(numbered, at), numbered) + 1; }, Reducer::Max);
  return graph.map(base.dtype(), base.shape(), [&](const Index& at) {
    const Expr winner = winners(within(places, at));
    Index source = unflatten_index(clamp(cast(Type::Index, winner) - 1, 0, product(numbered) - 1), numbered);
    for (size_t step = 0; step < source.size(); ++step) {
      if (const std::optional<int> axis = target_axes[step]) source[step] = at[*axis];
    }
    return select(winner > 0, updates(source), base(at));
  });
}

}  // namespace

Tensor overwritten(const Tensor& base, const Tensor& updates, FunctionRef<Index(const Index&)> target) {
  const Index places = target(vars_over(updates.shape()));
  if (updates.size().is(0) || base.size().is(0) || is_order_immaterial(updates, places, base.shape()))
    return base.graph().scatter(base, updates.shape(), target, updates);
  return gather_last_updates(base, updates, places);
}

}  // namespace kiln::onnx::ops
