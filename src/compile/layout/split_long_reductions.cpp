#include "compile/layout/layout.h"
#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

// A thread's task is one row of results, or so many that lie side by side.
constexpr double kTaskColumns = 256;
constexpr double kLeastTasks = 8;
constexpr double kLeastTerms = 1 << 18;
// Of a part: the fewest steps that pay for a result, and the number that an axis is cut into where it must be.
constexpr double kLeastSteps = 100;
constexpr int kRowSteps = 4096;
constexpr int kColumnSteps = 256;

void split(Compilation& compilation, int id) {
  Definition& whole = compilation.graph[id];
  const Expr inner = contiguous_var(compilation, whole.body[0], vars_used(whole, whole.body[0]));
  const bool has_columns = inner.defined() && inner->id < std::ssize(whole.shape);
  if (compilation.size(id) / (has_columns ? kTaskColumns : 1) >= kLeastTasks) return;
  Exprs order = loop_order(reduce_axes_of(whole), inner);
  if (order.empty()) return;
  const auto steps_from = [&](size_t first) {
    return compilation.count(plan::extents_of(std::span(order).subspan(first)));
  };
  size_t outer = order.size() - 1;
  while (outer > 0 && steps_from(outer) < compilation.threshold(kLeastSteps)) --outer;

  Expr term = whole.body[0];
  if (outer == 0) {
    const Expr axis = order[0];
    const auto size = static_cast<int>(compilation.threshold(has_columns ? kColumnSteps : kRowSteps));
    if (compilation.count({axis.arg(0)}) < 2 * size) return;
    order[0] = spare_vars(whole)(size);
    order.insert(order.begin(), var(axis->id, ceil_div(axis.arg(0), size)));
    Exprs values(kMaxVars);
    values[axis->id] = order[0] * size + order[1];
    term = select(values[axis->id] < axis.arg(0), substitute(term, values), identity_of(*whole.reducer, term.type()));
    outer = 1;
  }

  Definition parts{.kind = Kind::Reduce,
                   .dtype = dtype_for(term.type()),
                   .shape = whole.shape,
                   .reducer = whole.reducer,
                   .origin = whole.origin};
  Exprs renamed(kMaxVars);
  for (size_t i = 0; i < order.size(); ++i) {
    renamed[order[i]->id] = var(static_cast<int>(whole.shape.size() + i), order[i].arg(0));
    (i < outer ? parts.shape : parts.extents).push_back(order[i].arg(0));
  }
  parts.body = {substitute(term, renamed)};
  const graph::Tensor results = compilation.graph.add(parts);
  compilation.info(results.id()).inner = has_columns ? inner->id : last_axis(parts.shape);
  compilation.info(results.id()).inlined = compilation.info(id).inlined;
  whole.extents = plan::extents_of(std::span(order).first(outer));
  whole.body = {results(axes_of(parts))};
}

}  // namespace

void split_long_reductions(Compilation& compilation) {
  if (compilation.profile().has_workgroups) return;
  const UseAnalysis analysis(compilation);
  for (const int id : analysis.order) {
    const Definition& tensor = compilation.graph[id];
    if (tensor.kind == Kind::Reduce && !analysis.is_constant[id] &&
        compilation.size(id) * compilation.count(tensor.extents) >= compilation.threshold(kLeastTerms))
      split(compilation, id);
  }
}

}  // namespace kiln::compile
