#include "ir/plan/kernel.h"

#include <algorithm>

#include "ir/expr/rewrite.h"

namespace kiln::plan {

std::string_view kind_of(const Kernel& kernel) {
  switch (kernel.kind) {
    case KernelKind::Elementwise: return "elementwise";
    case KernelKind::Rows: return kernel.mapping.lanes == 1 && !kernel.along_reduction ? "window" : "rows";
    case KernelKind::Gemm: return "gemm";
    case KernelKind::Gemv: return "gemv";
    case KernelKind::Attention: return "attention";
    case KernelKind::Scan: return "scan";
    case KernelKind::Sort: return "sort";
    case KernelKind::Recurrence: return "recurrence";
    default: return "suppress";
  }
}

std::vector<std::span<const Kernel>> dispatches_of(std::span<const Kernel> kernels) {
  std::vector<std::span<const Kernel>> dispatches;
  for (const Kernel& kernel : kernels) {
    if (!kernel.joins_previous) dispatches.emplace_back(&kernel, 0);
    dispatches.back() = {dispatches.back().data(), &kernel + 1};
  }
  return dispatches;
}

Expr sorted_count(const Kernel& kernel) {
  const Exprs extents = extents_of(kernel.loops[0].reduce_axes);
  return kernel.kind == KernelKind::Sort ? extents[0] : extents[0] - 1 - extents[1];
}

VarAllocator spare_vars(const Kernel& kernel) {
  VarAllocator spare(kernel.axes);
  for (const Loop& loop : kernel.loops) spare.avoid(loop.reduce_axes);
  return spare;
}

Exprs extents_of(std::span<const Expr> vars) {
  Exprs extents;
  for (const Expr& axis : vars) extents.push_back(axis.op() == Op::Var ? axis.arg(0) : Expr(1));
  return extents;
}

std::vector<const Store*> stores_of(const Kernel& kernel) {
  std::vector<const Store*> stores;
  for (const Loop& loop : kernel.loops) {
    for (const Store& store : loop.stores) stores.push_back(&store);
  }
  for (const Store& store : kernel.stores) stores.push_back(&store);
  return stores;
}

Exprs values_of(const Kernel& kernel) {
  Exprs values;
  for (const Loop& loop : kernel.loops) values.insert(values.end(), loop.terms.begin(), loop.terms.end());
  for (const Store* store : stores_of(kernel)) {
    values.insert(values.end(), {store->value, store->condition});
    values.insert(values.end(), store->target->args.begin(), store->target->args.end());
  }
  return values;
}

std::vector<int> buffers_of(const Kernel& kernel) {
  Exprs places = loads_in(values_of(kernel));
  for (const Store* store : stores_of(kernel)) places.push_back(store->target);
  std::vector<int> ids;
  for (const Expr& place : places) {
    if (std::find(ids.begin(), ids.end(), place->id) == ids.end()) ids.push_back(place->id);
  }
  return ids;
}

Expr dense_position(const Exprs& vars) { return flatten_index(vars, extents_of(vars)); }

void transform(Kernel& kernel, FunctionRef<Expr(const Expr&)> replace) {
  const auto transform_stores = [&](std::vector<Store>& stores) {
    for (Store& store : stores) {
      for (Expr* part : {&store.target, &store.value, &store.condition}) *part = replace(*part);
    }
  };
  for (Loop& loop : kernel.loops) {
    for (Expr& term : loop.terms) term = replace(term);
    if (loop.result.defined()) loop.result = replace(loop.result);
    transform_stores(loop.stores);
  }
  transform_stores(kernel.stores);
}

void shift_loop_results(Kernel& kernel, int earlier) {
  transform(kernel, [&](const Expr& value) {
    return rewrite(value, [&](const Expr& part) {
      return part.op() == Op::LoopResult ? loop_result(part->id + earlier, part->dtype, part->args) : Expr();
    });
  });
}

}  // namespace kiln::plan
