// Notation and small formulas over the constructors of build.cpp.
#include <cmath>

#include "ir/expr/expr.h"

namespace kiln {

Expr operator+(const Expr& a, const Expr& b) { return binary(Op::Add, a, b); }
Expr operator-(const Expr& a, const Expr& b) { return binary(Op::Sub, a, b); }
Expr operator*(const Expr& a, const Expr& b) { return binary(Op::Mul, a, b); }
Expr operator/(const Expr& a, const Expr& b) { return binary(Op::Div, a, b); }
Expr operator%(const Expr& a, const Expr& b) { return binary(Op::Mod, a, b); }
Expr operator&(const Expr& a, const Expr& b) { return binary(Op::And, a, b); }
Expr operator|(const Expr& a, const Expr& b) { return binary(Op::Or, a, b); }
Expr operator^(const Expr& a, const Expr& b) { return binary(Op::Xor, a, b); }
Expr operator<<(const Expr& a, const Expr& b) { return binary(Op::ShiftLeft, a, b); }
Expr operator>>(const Expr& a, const Expr& b) { return binary(Op::ShiftRight, a, b); }
Expr operator<(const Expr& a, const Expr& b) { return binary(Op::Less, a, b); }
Expr operator<=(const Expr& a, const Expr& b) { return binary(Op::LessEqual, a, b); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
Expr operator&&(const Expr& a, const Expr& b) { return a & b; }
Expr operator||(const Expr& a, const Expr& b) { return a | b; }
Expr operator!(const Expr& x) { return unary(Op::Not, x); }
Expr operator-(const Expr& x) { return unary(Op::Neg, x); }
Expr eq(const Expr& a, const Expr& b) { return binary(Op::Equal, a, b); }
Expr min(const Expr& a, const Expr& b) { return binary(Op::Min, a, b); }
Expr max(const Expr& a, const Expr& b) { return binary(Op::Max, a, b); }
Expr clamp(const Expr& x, const Expr& low, const Expr& high) { return min(max(x, low), high); }
Expr ceil_div(const Expr& a, const Expr& b) { return (a + b - 1) / b; }

Expr product(std::span<const Expr> factors) {
  Expr result = 1;
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

Expr flatten_index(std::span<const Expr> index, std::span<const Expr> shape) {
  Expr position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) position = position * shape[axis] + index[axis];
  return position;
}

Exprs unflatten_index(const Expr& position, std::span<const Expr> shape) {
  size_t outermost = 0;
  while (outermost < shape.size() && shape[outermost].is(1)) ++outermost;
  Exprs index(shape.size(), 0);
  Expr stride = 1;
  for (size_t axis = shape.size(); axis-- > outermost;) {
    index[axis] = axis == outermost ? position / stride : position / stride % shape[axis];
    stride = stride * shape[axis];
  }
  return index;
}

Expr combine(Reducer reducer, const Expr& a, const Expr& b) {
  switch (reducer) {
    case Reducer::Sum: return a + b;
    case Reducer::Product: return a * b;
    case Reducer::Min: return min(a, b);
    default: return max(a, b);
  }
}

Expr identity_of(Reducer reducer, Type type) {
  if (reducer == Reducer::Sum || reducer == Reducer::Product) return cast(type, reducer == Reducer::Sum ? 0 : 1);
  const bool highest = reducer == Reducer::Min;
  if (type == Type::Bool) return highest;
  if (type == Type::Index) return highest ? INT32_MAX : INT32_MIN;
  return cast(type, highest ? HUGE_VAL : -HUGE_VAL);
}

}  // namespace kiln
