#include "ir/plan/work.h"

#include "ir/expr/rewrite.h"

namespace kiln::plan {
namespace {

/// About what a GPU computes in the time that it moves a byte.
constexpr int kOperationsPerByte = 10;
/// In a sorting network of a workgroup's size.
constexpr int kExchangesPerKey = 28;

int64_t cost_of(std::span<const Expr> values) {
  int64_t cost = 1;
  visit(values, [&](const Expr& part) {
    if (part.op() == Op::Load) {
      cost += kOperationsPerByte * bits_of(part->dtype) / 8;
    } else if (part.type() != Type::Index && !is_uniform(part)) {
      ++cost;
    }
  });
  return cost;
}

int64_t cost_of(const std::vector<Store>& stores) {
  Exprs values;
  for (const Store& store : stores) values.insert(values.end(), {store.target, store.value});
  return cost_of(values);
}

Expr points_of(std::span<const Expr> vars) { return product(extents_of(vars)); }

}  // namespace

Expr work_of(const Kernel& kernel) {
  const Expr points = points_of(kernel.axes);
  if (kernel.kind == KernelKind::Attention) {
    const Exprs& reduce_axes = kernel.loops[0].reduce_axes;
    const Expr queries = points_of({kernel.axes.begin(), kernel.axes.end() - 1});
    return (points + queries * points_of({&reduce_axes[1], 1})) * points_of({reduce_axes.data(), 1}) * 4 /
           kernel.splits;
  }
  if (is_sorting(kernel)) {
    const Loop& loop = kernel.loops[0];
    const Expr uses = kernel.kind == KernelKind::Sort ? kExchangesPerKey : sorted_count(kernel);
    return points * points_of({&loop.reduce_axes[1], 1}) * uses * cost_of(loop.terms);
  }
  Expr each = cost_of(kernel.stores);
  if (kernel.kind == KernelKind::Recurrence) {
    for (const Loop& stage : std::span(kernel.loops).subspan(1))
      each =
          each + points_of(stage.axes) * (points_of(stage.reduce_axes) * cost_of(stage.terms) + cost_of(stage.stores));
    return points * each * (kernel.loops[0].terms[1] - kernel.loops[0].terms[0]);
  }
  for (const Loop& loop : kernel.loops) {
    // Tiles use what they load many times, and a Gemv finds its row's statistics once.
    const int64_t term = kernel.kind == KernelKind::Gemm   ? 2
                         : kernel.kind == KernelKind::Gemv ? cost_of({&loop.terms.back(), 1})
                                                           : cost_of(loop.terms) + cost_of(loop.stores);
    each = each + points_of(loop.reduce_axes) * term / kernel.splits;
    if (kernel.kind == KernelKind::Gemv) break;
  }
  return points * each;
}

}  // namespace kiln::plan
