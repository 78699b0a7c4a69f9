#include "ir/expr/range.h"

#include <algorithm>

#include "ir/expr/rewrite.h"

namespace kiln {
namespace {

Range range_of(Type type) {
  switch (type) {
    case Type::Bool: return {0, 1};
    case Type::I32: return {INT32_MIN, INT32_MAX};
    case Type::U32: return {0, UINT32_MAX};
    default: return {};
  }
}

// The extremes of int64 stand for "unbounded" and absorb whatever is added to them.
bool is_unbounded(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

int64_t saturating_add(int64_t a, int64_t b) {
  if (is_unbounded(a)) return a;
  if (is_unbounded(b)) return b;
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) return a < 0 ? INT64_MIN : INT64_MAX;
  return sum;
}

int64_t saturating_multiply(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  const double estimate = static_cast<double>(a) * static_cast<double>(b);
  if (estimate > 0x1p62) return INT64_MAX;
  return estimate < -0x1p62 ? INT64_MIN : a * b;
}

Range add(Range a, Range b) { return {saturating_add(a.min, b.min), saturating_add(a.max, b.max)}; }

Range multiply(Range a, Range b) {
  const auto [low, high] = std::minmax({saturating_multiply(a.min, b.min), saturating_multiply(a.min, b.max),
                                        saturating_multiply(a.max, b.min), saturating_multiply(a.max, b.max)});
  // A bound that saturated towards the other end is no bound.
  return {std::min<int64_t>(low, INT64_MAX / 4), std::max<int64_t>(high, INT64_MIN / 4)};
}

Range divide(Range a, Range b, bool floors) {
  if (b.min < 0 || (!floors && a.min < 0)) return {};
  if (b.min == 0) return {std::min<int64_t>(a.min, 0), std::max<int64_t>(a.max, 0)};
  return {a.min == INT64_MIN ? a.min : floor_div(a.min, a.min < 0 ? b.min : b.max),
          a.max == INT64_MAX ? a.max : floor_div(a.max, a.max < 0 ? b.max : b.min)};
}

Range remainder(Range a, Range b, bool floors) {
  if (b.min < 0 || (!floors && a.min < 0)) return {};
  const int64_t top = std::max<int64_t>(b.max - 1, 0);
  return {0, a.min < 0 ? top : std::min(a.max, top)};
}

Range unwrapped_range(const ExprNode& node) {
  const auto arg = [&](size_t position) { return node.args[position]->range; };
  const bool floors = node.type == Type::Index;
  switch (node.op) {
    case Op::Const: return {node.value.integer, node.value.integer};
    case Op::Symbol: return kSymbolRange;
    case Op::Var: return {0, std::clamp<int64_t>(arg(0).max, 1, INT32_MAX) - 1};
    case Op::Load:
    case Op::LoopResult:
    case Op::Narrow: return range_of(node.dtype);
    case Op::Add: return add(arg(0), arg(1));
    case Op::Sub: return add(arg(0), multiply(arg(1), {-1, -1}));
    case Op::Mul: return multiply(arg(0), arg(1));
    case Op::Div: return divide(arg(0), arg(1), floors);
    case Op::Mod: return remainder(arg(0), arg(1), floors);
    case Op::Min: return {std::min(arg(0).min, arg(1).min), std::min(arg(0).max, arg(1).max)};
    case Op::Max: return {std::max(arg(0).min, arg(1).min), std::max(arg(0).max, arg(1).max)};
    case Op::And: return arg(1).min >= 0 ? Range{0, arg(1).max} : Range{};
    case Op::ShiftRight: return arg(0).min >= 0 ? Range{0, arg(0).max} : Range{};
    case Op::Select: return {std::min(arg(1).min, arg(2).min), std::max(arg(1).max, arg(2).max)};
    case Op::Cast: return arg(0);
    default: return {};
  }
}

Expr bound(const Expr& index, bool upper);

Expr bound_of_product(const Expr& a, const Expr& b, bool upper) {
  if (b.is_constant()) {
    const Expr limit = bound(a, upper == (b->range.min > 0));
    return limit.defined() ? limit * b : limit;
  }
  const auto is_size = [](const Expr& factor) { return factor->range.min >= 0; };
  if (!is_size(a) || !is_size(b)) return {};
  const Expr left = bound(a, upper);
  const Expr right = bound(b, upper);
  return left.defined() && right.defined() ? left * right : Expr();
}

// A uniform expression that bounds `index`, or an undefined one.
Expr bound(const Expr& index, bool upper) {
  if (is_uniform(index)) return index;
  switch (index.op()) {
    case Op::Var: return upper ? index.arg(0) - 1 : 0;
    case Op::Mul: return bound_of_product(index.arg(0), index.arg(1), upper);
    case Op::Add: {
      const Expr left = bound(index.arg(0), upper);
      const Expr right = bound(index.arg(1), upper);
      return left.defined() && right.defined() ? left + right : Expr();
    }
    case Op::Div:
      if (is_uniform(index.arg(1)) && index.arg(1)->range.min >= 0) {
        if (const Expr top = bound(index.arg(0), upper); top.defined()) return top / index.arg(1);
      }
      break;
    case Op::Mod:
      if (upper && is_uniform(index.arg(1)) && index.arg(1)->range.min >= 0) return index.arg(1) - 1;
      break;
    case Op::Min:
      for (const Expr& side : index->args) {
        if (upper && is_uniform(side)) return side;
      }
      break;
    default: break;
  }
  const int64_t limit = upper ? index->range.max : index->range.min;
  return is_unbounded(limit) ? Expr() : Expr(limit);
}

}  // namespace

Range range_of(DType dtype) {
  const int bits = bits_of(dtype);
  if (dtype == DType::Bool) return {0, 1};
  if (bits == 64) return {};
  if (is_signed_integer(dtype)) return {-(int64_t{1} << (bits - 1)), (int64_t{1} << (bits - 1)) - 1};
  return {0, (int64_t{1} << bits) - 1};
}

Range range_of(const ExprNode& node) {
  if (is_real(node.type) || node.type == Type::U64) return {};
  const Range whole = range_of(node.type);
  if (node.type == Type::Bool && node.op != Op::Const) return whole;
  const Range range = unwrapped_range(node);
  const bool may_wrap = node.type == Type::I64 && node.op != Op::Const &&
                        (is_unbounded(range.min) || is_unbounded(range.max)) && node.op != Op::Cast &&
                        node.op != Op::Min && node.op != Op::Max;
  return range.within(whole.min, whole.max) && !may_wrap ? range : whole;
}

bool is_non_negative(const Expr& index) {
  if (index->range.min >= 0) return true;
  if (index->range.max < 0 || !index->has_symbol || is_uniform(index)) return false;
  const Expr lowest = bound(index, false);
  return lowest.defined() && lowest->range.min >= 0;
}

}  // namespace kiln
