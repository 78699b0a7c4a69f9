#include <algorithm>

#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

using plan::dense_position;
using plan::extents_of;
using plan::Kernel;
using plan::KernelKind;

constexpr int64_t kMostParts = 16;

// Whether it adds up a few parts, and writes all of one buffer in order.
bool is_sum_of_parts(const Kernel& kernel) {
  if (kernel.kind != KernelKind::Rows || kernel.tunable || kernel.splits > 1 || kernel.stores.size() != 1) return false;
  const plan::Store& store = kernel.stores[0];
  const plan::Loop& loop = kernel.loops[0];
  return loop.reducer == Reducer::Sum && (product(extents_of(loop.reduce_axes)) <= kMostParts).is(1) &&
         store.is_sole_writer && store.condition.is(1) && store.target.arg(0) == dense_position(kernel.axes);
}

Expr position_in(const Kernel& rows, const plan::Loop& loop) {
  Exprs vars = rows.axes;
  vars.insert(vars.end(), loop.reduce_axes.begin(), loop.reduce_axes.end());
  return dense_position(vars);
}

// Whether each of its threads reads the same elements of that buffer in all loops, and between them all of it.
bool reads_by_rows(const Kernel& rows, const Kernel& sum) {
  if (rows.kind != KernelKind::Rows || !rows.along_reduction || rows.splits > 1 || rows.repeat != sum.repeat ||
      rows.mapping.width != 4)
    return false;
  const Exprs row = extents_of(rows.loops[0].reduce_axes);
  if (row != Exprs{sum.axes.back().arg(0)} || !(row[0] % 4).is(0) ||
      product(extents_of(rows.axes)) * row[0] != product(extents_of(sum.axes)))
    return false;
  const int buffer = sum.stores[0].target->id;
  const auto reads_only = [&](const Kernel& part, const Expr& position) {
    return std::ranges::all_of(loads_in(values_of(part)),
                               [&](const Expr& read) { return read->id != buffer || read.arg(0) == position; });
  };
  return !reads_only(rows, {}) && reads_only({.stores = rows.stores}, {}) &&
         std::ranges::all_of(rows.loops, [&](const plan::Loop& loop) {
           return extents_of(loop.reduce_axes) == row && reads_only({.loops = {loop}}, position_in(rows, loop));
         });
}

Kernel with_first_loop(Kernel rows, Kernel sum) {
  const plan::Loop parts = sum.loops[0];
  Expr total;
  Exprs values(kMaxVars);
  for (int part = 0; part < parts.reduce_axes[0].arg(0).integer(); ++part) {
    values[parts.reduce_axes[0]->id] = part;
    const Expr term = substitute(parts.terms[0], values);
    total = part == 0 ? term : total + term;
  }
  const Exprs digits = unflatten_index(position_in(rows, rows.loops[0]), extents_of(sum.axes));
  values.assign(kMaxVars, {});
  for (size_t axis = 0; axis < digits.size(); ++axis) values[sum.axes[axis]->id] = digits[axis];
  transform(sum, [&](const Expr& value) {
    return substitute(rewrite(value, [&](const Expr& part) { return part.op() == Op::LoopResult ? total : Expr(); }),
                      values);
  });
  plan::shift_loop_results(rows, 1);
  sum.stores[0].padded_var = -1;
  rows.loops.insert(rows.loops.begin(), {.reduce_axes = rows.loops[0].reduce_axes, .stores = std::move(sum.stores)});
  rows.nodes.insert(rows.nodes.begin(), sum.nodes.begin(), sum.nodes.end());
  return rows;
}

}  // namespace

void fold_parts(Compilation& compilation) {
  if (!compilation.profile().has_workgroups) return;
  std::vector<Kernel>& kernels = compilation.plan.kernels;
  for (Kernel& kernel : std::exchange(kernels, {})) {
    if (!kernels.empty() && is_sum_of_parts(kernels.back()) && !kernels.back().axes.empty() &&
        reads_by_rows(kernel, kernels.back())) {
      Kernel joined = with_first_loop(kernel, kernels.back());
      if (buffers_of(joined).size() <= compilation.target.max_bindings) {
        kernels.back() = std::move(joined);
        continue;
      }
    }
    kernels.push_back(std::move(kernel));
  }
}

}  // namespace kiln::compile
