#include <algorithm>

#include "base/error.h"
#include "compile/fuse/group.h"
#include "compile/layout/layout.h"
#include "compile/rewrite/attention.h"
#include "compile/rewrite/contraction.h"
#include "ir/expr/masking.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

using plan::KernelKind;

// A sink that is this far above every key takes all the weight, and its power is still finite.
constexpr double kMostSinkLead = 80;

Expr inner_var(Compilation& compilation, int id) {
  const int inner = compilation.info(id).inner;
  return inner < 0 ? Expr() : var(inner, compilation.graph[id].shape[inner]);
}

Group start_map(Compilation& compilation, int id) {
  const Definition& tensor = compilation.graph[id];
  Group group;
  group.kernel.axes = loop_order(axes_of(tensor), inner_var(compilation, id));
  group.kernel.mapping.patch = compilation.info(id).patch;
  group.add(compilation, {id, axes_of(tensor), tensor.body[0]}, group.kernel.stores);
  return group;
}

Group start_rows(Compilation& compilation, int id, int vector_axis) {
  const Definition tensor = graph::expand(compilation.graph, compilation.graph[id]);
  const Expr& term = tensor.body[0];
  const Exprs axes = axes_of(tensor);
  Expr inner = vector_axis >= 0 ? axes[vector_axis] : contiguous_var(compilation, term, vars_used(tensor, term));
  const DeviceProfile& profile = compilation.profile();
  const double rows = compilation.size(id);
  const double terms = compilation.count(tensor.extents);
  // A sliding window that is contiguous along a step is contiguous along the axis it slides over, too.
  const Expr sliding = contiguous_var(compilation, term, axes);
  if (vector_axis < 0 && sliding.defined() && terms <= profile.windows.most_sliding_terms && inner.defined() &&
      compilation.count({inner.arg(0)}) < profile.windows.narrow_window) {
    inner = sliding;
  }
  Group group;
  group.kernel.kind = KernelKind::Rows;
  group.kernel.along_reduction = inner.defined() ? inner->id >= axes.size() : rows < terms;
  group.kernel.axes =
      loop_order(axes, group.kernel.along_reduction || !inner.defined() ? inner_var(compilation, id) : inner);
  const auto stays_whole = [&](const auto& tuning) {
    return terms <= compilation.threshold(tuning.longest_fused) || rows >= tuning.least_unsplit_rows;
  };
  group.takes_loops =
      vector_axis < 0 && (group.kernel.along_reduction ? stays_whole(profile.rows) : stays_whole(profile.columns));
  group.add_reduction(compilation, id, axes, loop_order(reduce_axes_of(tensor), inner), {term});
  return group;
}

Group start_tiled(KernelKind kind, const Exprs& batch, const Exprs& rows, const Exprs& columns) {
  Group group;
  plan::Kernel& kernel = group.kernel;
  kernel.kind = kind;
  for (const Exprs* axes : {&batch, &rows, &columns}) kernel.axes.insert(kernel.axes.end(), axes->begin(), axes->end());
  kernel.row_axes = static_cast<int>(rows.size());
  kernel.column_axes = static_cast<int>(columns.size());
  return group;
}

Group start_contraction(Compilation& compilation, int id) {
  const Contraction roles(compilation, compilation.graph[id]);
  if (!roles.is_gemm || compilation.profile().avoids_barriers) return start_rows(compilation, id, roles.vector_axis);
  // One row against a matrix that is contiguous along the sum is a set of dot products.
  const Expr contiguous = contiguous_var(compilation, roles.right, vars_used(compilation.graph[id], roles.right));
  if (roles.rows.empty() && !roles.reduce_axes.empty() && contiguous == roles.reduce_axes.back() &&
      !compilation.info(id).has_byte_factors)
    return start_rows(compilation, id, -1);
  const bool is_gemv = compilation.count(plan::extents_of(roles.rows)) <= compilation.profile().gemv.most_rows;
  Group group = start_tiled(is_gemv ? KernelKind::Gemv : KernelKind::Gemm, roles.batch, roles.rows, roles.columns);
  group.kernel.has_half_factors = compilation.info(id).has_half_factors;
  group.add_reduction(compilation, id, roles.index, roles.reduce_axes, {roles.left, roles.right});
  return group;
}

// A GPU then stages queries and keys as it loads them. So moderate a scale leaves the products within float32.
void move_scales_to_scores(Exprs& terms) {
  constexpr double kMostScale = 1024;
  for (Expr* factor : {&terms[plan::kQuery], &terms[plan::kKey]}) {
    const Expr scaled = *factor;
    if ((scaled.op() != Op::Mul && scaled.op() != Op::Div) || !scaled.arg(1).is_constant()) continue;
    const Expr& scale = scaled.arg(1);
    if (!(abs(scale) < kMostScale && abs(scale) > 1 / kMostScale).is(1)) continue;
    *factor = scaled.arg(0);
    terms[plan::kLogit] = rewrite(terms[plan::kLogit], [&](const Expr& part) {
      return part.op() == Op::AttentionScore ? binary(scaled.op(), part, scale) : Expr();
    });
  }
}

Group start_attention(Compilation& compilation, int id) {
  const Definition& tensor = compilation.graph[id];
  const Exprs index = axes_of(tensor);
  const Expr& channel = index[channel_axis(tensor)];
  const uint64_t in_keys = tensor.body[plan::kKey]->vars | tensor.body[plan::kValue]->vars;
  Exprs batch;
  Exprs queries;
  for (const Expr& axis : loop_order(index, {})) {
    if (axis != channel) ((axis->vars & in_keys) != 0 ? batch : queries).push_back(axis);
  }
  Group group = start_tiled(KernelKind::Attention, batch, queries, {channel});
  const Exprs reduce_axes = reduce_axes_of(tensor);
  Exprs terms(tensor.body.begin(), tensor.body.begin() + kHidesEmpty);
  if (compilation.profile().has_workgroups) move_scales_to_scores(terms);
  group.kernel.has_half_factors = compilation.info(id).has_half_factors;
  const Expr sum = plan::loop_result(0, DType::Float32, group.kernel.axes);
  group.kernel.loops.push_back({reduce_axes, Reducer::Sum, std::move(terms), sum});
  Expr total = plan::attention_total();
  const Expr peak = plan::attention_peak();
  if (std::ssize(tensor.body) > kSink) total = total + exp(min(tensor.body[kSink] - peak, kMostSinkLead));
  const Expr is_hidden = tensor.body[kHidesEmpty] && select(tensor.body[kHidesNan], eq(total, 0) || is_nan(total),
                                                            peak <= hidden_logit(Type::F32) && !is_nan(total));
  group.add(compilation, {id, index, select(is_hidden, 0, sum * (1.0 / total))}, group.kernel.stores);
  return group;
}

// A kernel that walks along one axis of each row.
Group start_walk(Compilation& compilation, int id, KernelKind kind) {
  const Definition& tensor = compilation.graph[id];
  const Exprs index = axes_of(tensor);
  Exprs rows = index;
  rows[tensor.axis] = 0;
  Group group;
  group.kernel.kind = kind;
  group.kernel.axes = loop_order(rows, {});
  plan::Loop& loop = group.kernel.loops.emplace_back();
  loop.reduce_axes = {index[tensor.axis]};
  for (const Expr& step : reduce_axes_of(tensor)) loop.reduce_axes.push_back(step);
  loop.reducer = tensor.reducer;
  loop.terms = tensor.body;
  loop.result = plan::loop_result(0, dtype_for(compute_type(tensor.dtype)), index);
  group.add(compilation, {id, index, loop.result}, loop.stores);
  group.members[0].value = {};
  return group;
}

Group start_scatter(Compilation& compilation, int id) {
  const Definition& tensor = compilation.graph[id];
  const Exprs target(tensor.body.begin() + 1, tensor.body.end());
  Group group;
  group.kernel.axes = loop_order(reduce_axes_of(tensor), {});
  group.add(compilation, {id, target, tensor.body[0]}, group.kernel.stores);
  group.members[0].value = {};
  plan::Store& store = group.kernel.stores[0];
  store.reducer = tensor.reducer;
  store.may_collide = true;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    store.condition = store.condition && target[axis] >= 0 && target[axis] < tensor.shape[axis];
  }
  return group;
}

}  // namespace

const Member* Group::find(int tensor) const {
  const auto place = std::find_if(members.begin(), members.end(), [&](const Member& m) { return m.tensor == tensor; });
  return place == members.end() ? nullptr : &*place;
}

void Group::add(const Compilation& compilation, Member member, std::vector<plan::Store>& stores) {
  stores.push_back(
      {load(member.tensor, compilation.graph[member.tensor].dtype, member.index), member.value, member.condition});
  members.push_back(std::move(member));
}

void Group::add_reduction(const Compilation& compilation, int tensor, Exprs index, Exprs reduce_axes, Exprs terms) {
  const DType dtype = compilation.graph[tensor].dtype;
  const Expr result =
      plan::loop_result(static_cast<int>(kernel.loops.size()), dtype_for(compute_type(dtype)), kernel.axes);
  kernel.loops.push_back({std::move(reduce_axes), compilation.graph[tensor].reducer, std::move(terms), result});
  add(compilation, {tensor, std::move(index), is_float(dtype) ? result : narrow(dtype, result)}, kernel.stores);
}

Group start_group(Compilation& compilation, int id) {
  const Definition& tensor = compilation.graph[id];
  const size_t vars = tensor.shape.size() + tensor.extents.size();
  constexpr int kMostVars = kMaxVars - plan::kSpareVars;
  require(vars < kMostVars, compilation.name(tensor.origin), ": expected fewer than ", kMostVars,
          " axes in one computation, got ", vars);
  switch (tensor.kind) {
    case Kind::Map: return start_map(compilation, id);
    case Kind::Reduce: return start_rows(compilation, id, -1);
    case Kind::Contract: return start_contraction(compilation, id);
    case Kind::Attention: return start_attention(compilation, id);
    case Kind::Scan: return start_walk(compilation, id, KernelKind::Scan);
    case Kind::Sort: return start_walk(compilation, id, KernelKind::Sort);
    case Kind::Suppress: return start_walk(compilation, id, KernelKind::Suppress);
    case Kind::Scatter: return start_scatter(compilation, id);
    default: bug("no kernel computes ", compilation.name(tensor.origin));
  }
}

}  // namespace kiln::compile
