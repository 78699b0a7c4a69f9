#include <algorithm>

#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

// A constant that a step is divided by, and that divides its extent; else undefined.
Expr base_of(const Definition& reduce, const Expr& step) {
  Expr base;
  visit(reduce.body, [&](const Expr& part) {
    if (part.op() != Op::Div || part.arg(0) != step || !is_uniform(part.arg(1))) return;
    if ((step.arg(0) % part.arg(1)).is(0) && (!base.defined() || (base < part.arg(1)).is(1))) base = part.arg(1);
  });
  return base;
}

// Sums each channel over the pixels first, then each group's channels, so that threads read whole pixels.
void reduce_channels_first(Compilation& compilation, int id, const Expr& member) {
  Definition& reduce = compilation.graph[id];
  const Exprs axes = axes_of(reduce);
  Expr group;
  for (const Expr& read : loads_in(reduce.body)) {
    for (const Expr& axis : vars_used(axes, read)) {
      const bool is_channel = std::count(read->args.begin(), read->args.end(), axis * member.arg(0) + member) > 0;
      if (is_channel && compilation.graph[read->id].kind != Kind::Input) group = axis;
    }
  }
  if (!group.defined() || !is_float(reduce.dtype) ||
      compilation.count(reduce.extents) < compilation.threshold(compilation.profile().rewrites.least_terms_by_channel))
    return;
  Definition channels = reduce;
  channels.dtype = DType::Float32;
  channels.shape[group->id] = group.arg(0) * member.arg(0);
  channels.extents[member->id - axes.size()] = 1;
  Exprs values(kMaxVars);
  const Expr channel = var(group->id, channels.shape[group->id]);
  values[group->id] = channel / member.arg(0);
  values[member->id] = channel % member.arg(0);
  channels.body[0] = substitute(reduce.body[0], values);
  Exprs index = axes;
  index[group->id] = group * member.arg(0) + var(static_cast<int>(axes.size()), member.arg(0));
  reduce.extents = {member.arg(0)};
  reduce.body[0] = compilation.graph.add(std::move(channels))(index);
}

}  // namespace

// A group norm exported through a reshape then loops over channels and pixels again, and can read vectors of channels.
Task<> split_reduce_axes(Compilation& compilation) {
  co_await for_each(UseAnalysis(compilation).order, [&](int id) {
    Definition& reduce = compilation.graph[id];
    if (reduce.kind != Kind::Reduce) return;
    Expr outermost;
    const int rank = static_cast<int>(reduce.shape.size());
    for (int position = 0; position < reduce.extents.size() && rank + reduce.extents.size() < 16; ++position) {
      const Expr step = var(rank + position, reduce.extents[position]);
      const Expr base = step.is_constant() ? Expr() : base_of(reduce, step);
      if (!base.defined()) continue;
      reduce.extents[position] = reduce.extents[position] / base;
      Exprs values(kMaxVars);
      values[step->id] =
          var(step->id, reduce.extents[position]) * base + var(rank + static_cast<int>(reduce.extents.size()), base);
      reduce.extents.push_back(base);
      reduce.body[0] = substitute(reduce.body[0], values);
      if (!outermost.defined()) outermost = var(step->id, reduce.extents[position]);
    }
    if (outermost.defined() && !outermost.is_constant()) reduce_channels_first(compilation, id, outermost);
  });
}

}  // namespace kiln::compile
