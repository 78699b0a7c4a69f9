#include <bit>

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

bool is_extreme_of_all(const Definition& tensor) {
  return tensor.kind == Kind::Reduce && (tensor.reducer == Reducer::Min || tensor.reducer == Reducer::Max) &&
         product(tensor.shape).is(1);
}

// For a GPU. Where the rows do not come out even the last is taken again, which changes no extreme.
void split_extreme(Compilation& compilation, int id) {
  constexpr double kLeastParts = 16;
  Definition& whole = compilation.graph[id];
  Exprs rows = loop_order(reduce_axes_of(whole), contiguous_var(compilation, whole.body[0], reduce_axes_of(whole)));
  if (rows.empty()) return;
  const Expr inner = rows.back();
  rows.pop_back();
  const Exprs extents = plan::extents_of(rows);
  const double wanted = std::min(compilation.count(extents), compilation.profile().splits.most_parts_of_extreme);
  if (wanted < compilation.threshold(kLeastParts)) return;
  const int count = static_cast<int>(std::bit_floor(static_cast<unsigned>(wanted)));
  const Expr row_count = product(extents);
  const graph::Tensor parts = compilation.graph.add({.kind = Kind::Reduce,
                                                     .dtype = dtype_for(whole.body[0].type()),
                                                     .shape = {count},
                                                     .extents = {ceil_div(row_count, count), inner.arg(0)},
                                                     .reducer = whole.reducer,
                                                     .origin = whole.origin});
  Definition& of_parts = compilation.graph[parts.id()];
  const Exprs steps = reduce_axes_of(of_parts);
  const Exprs digits = unflatten_index(min(steps[0] * count + var(0, count), max(row_count - 1, 0)), extents);
  Exprs values(kMaxVars);
  for (size_t i = 0; i < rows.size(); ++i) values[rows[i]->id] = digits[i];
  values[inner->id] = steps[1];
  of_parts.body = {substitute(whole.body[0], values)};
  compilation.info(parts.id()).inner = 0;
  compilation.info(parts.id()).inlined = compilation.info(id).inlined;
  whole.extents = {count};
  whole.body = {parts(reduce_axes_of(whole))};
}

}  // namespace

void split_long_reductions(Compilation& compilation) {
  const DeviceProfile& profile = compilation.profile();
  bool has_work = !profile.has_workgroups;
  for (int id = 0; id < compilation.graph.size() && !has_work; ++id)
    has_work = is_extreme_of_all(compilation.graph[id]);
  if (!has_work) return;
  const UseAnalysis analysis(compilation);
  for (const int id : analysis.order) {
    const Definition& tensor = compilation.graph[id];
    if (tensor.kind != Kind::Reduce || analysis.is_constant[id]) continue;
    const double terms = compilation.size(id) * compilation.count(tensor.extents);
    if (!profile.has_workgroups) {
      if (terms >= compilation.threshold(kLeastTerms)) split(compilation, id);
    } else if (is_extreme_of_all(tensor) && terms > compilation.threshold(profile.rows.longest_fused)) {
      split_extreme(compilation, id);
    }
  }
}

}  // namespace kiln::compile
