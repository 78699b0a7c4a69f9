#include "compile/rewrite/contraction.h"

#include <algorithm>

#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

// group * size + member, if `left` depends on the axis only through its group; else undefined.
Expr grouped(const Expr& left, const Expr& axis, VarAllocator spare) {
  Expr size;
  visit({&left, 1}, [&](const Expr& part) {
    if (part.op() == Op::Div && part.arg(0) == axis && part.arg(1).is_constant()) size = part.arg(1);
  });
  if (!size.defined() || !(axis.arg(0) % size).is(0)) return {};
  const Expr member = spare(size);
  Exprs values(kMaxVars);
  values[axis->id] = var(axis->id, axis.arg(0) / size) * size + member;
  return depends_on(substitute(left, values), member) ? Expr() : values[axis->id];
}

bool is_read_into_index(const Expr& value, const Expr& axis) {
  for (const Expr& read : loads_in(value)) {
    const Exprs inner = loads_in(read->args);
    if (std::any_of(inner.begin(), inner.end(), [&](const Expr& part) { return uses_var(part, axis->id); }))
      return true;
  }
  return false;
}

}  // namespace

Contraction::Contraction(const Compilation& compilation, const Definition& tensor)
    : index(axes_of(tensor)), left(tensor.body[0]), right(tensor.body[1]) {
  for (const Expr& step : reduce_axes_of(tensor)) {
    if (!step.is_constant()) reduce_axes.push_back(step);
  }
  const auto is_member = [&](const Expr& axis) { return axis->id >= std::ssize(index); };
  int grouped_axis = -1;
  for (Expr& axis : index) {
    if (axis.is_constant()) continue;
    if (!uses_var(right, axis->id)) {
      rows.push_back(axis);
    } else if (!uses_var(left, axis->id)) {
      columns.push_back(axis);
    } else if (const Expr split = grouped_axis < 0 ? grouped(left, axis, spare_vars(tensor)) : Expr();
               split.defined()) {
      grouped_axis = axis->id;
      visit({&split, 1}, [&](const Expr& part) {
        if (part.op() == Op::Var) (is_member(part) ? columns : batch).push_back(part);
      });
      axis = split;
    } else {
      batch.push_back(axis);
    }
  }
  if (grouped_axis >= 0) {
    left = substitute(left, index);
    right = substitute(right, index);
  }

  const auto count = [&](const Exprs& vars) { return compilation.count(plan::extents_of(vars)); };
  if (columns.empty()) {
    // A filter slides over the rows in a depthwise convolution; in a batch of matrix-vector products nothing does.
    const auto slides = [&](const Expr& read) {
      return std::any_of(read->args.begin(), read->args.end(), [&](const Expr& position) {
        return !vars_used(rows, position).empty() && !vars_used(reduce_axes, position).empty();
      });
    };
    const Exprs loads = loads_in(left);
    if (!batch.empty() && std::any_of(loads.begin(), loads.end(), slides)) vector_axis = batch.back()->id;
    return;
  }
  const auto widest = std::max_element(columns.rbegin(), columns.rend(),
                                       [&](const Expr& a, const Expr& b) { return count({a}) < count({b}); });
  std::rotate(widest.base() - 1, widest.base(), columns.end());
  // An axis along which data picks another matrix has no columns to share a load.
  for (size_t column = columns.size() - 1; column-- > 0;) {
    if (!is_read_into_index(right, columns[column])) continue;
    batch.push_back(columns[column]);
    columns.erase(columns.begin() + static_cast<int>(column));
  }
  vector_axis = is_member(columns.back()) ? grouped_axis : columns.back()->id;
  const bool has_template_type = left.type() == Type::F32 || left.type() == Type::I32 || left.type() == Type::U32;
  const DeviceProfile::Gemm& tuning = compilation.profile().gemm;
  const bool is_tiny_batched = count(batch) > 1 && (count(columns) < tuning.least_batched_columns ||
                                                    count(rows) * count(columns) < tuning.least_batched_results);
  is_gemm = has_template_type && !is_tiny_batched;
}

}  // namespace kiln::compile
