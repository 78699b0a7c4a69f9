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

}  // namespace

// A group norm exported through a reshape then loops over channels and pixels again, and can read vectors of channels.
Task<> split_reduce_axes(Compilation& compilation) {
  co_await for_each(UseAnalysis(compilation).order, [&](int id) {
    Definition& reduce = compilation.graph[id];
    if (reduce.kind != Kind::Reduce) return;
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
    }
  });
}

}  // namespace kiln::compile
