#include "backend/wgsl/walk.h"

namespace kiln::wgsl {
namespace {

Expr is_inside(const Point& point, const Expr& along) {
  if (!along.defined() || (along.arg(0) % 4).is(0)) return true;
  return point(along) < along.arg(0);
}

}  // namespace

void Point::set(const Expr& kernel_var, Expr value) {
  if (kernel_var.op() == Op::Var) values_[kernel_var->id] = std::move(value);
}

void Point::store(Block& block, const std::vector<plan::Store>& stores, const Expr& along) const {
  for (plan::Store store : stores) {
    for (Expr* part : {&store.target, &store.value, &store.condition}) *part = (*this)(*part);
    block.store(store, is_inside(*this, along), along.defined() && along->id == store.padded_var);
  }
}

Walk::Walk(std::span<const Expr> vars, const Expr& lane, int outputs)
    : vars_(vars.begin(), vars.end()), extents_(plan::extents_of(vars)), lane_(lane), outputs_(outputs) {
  if (along().defined()) extents_.back() = ceil_div(extents_.back(), lane.arg(0));
  if (outputs > 1) extents_[vars.size() - 2] = ceil_div(extents_[vars.size() - 2], outputs);
}

void Walk::place(Point& point, const Exprs& digits, int output) const {
  for (size_t axis = 0; axis < vars_.size(); ++axis) {
    Expr value = digits[axis];
    if (axis + 1 == vars_.size() && along().defined()) value = value * lane_.arg(0) + lane_;
    if (axis + 2 == vars_.size()) value = value * outputs_ + output;
    point.set(vars_[axis], std::move(value));
  }
}

Expr Walk::inside(const Point& point) const { return is_inside(point, along()); }

}  // namespace kiln::wgsl
