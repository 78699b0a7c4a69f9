#include "backend/wgsl/cancellation.h"

#include <algorithm>

namespace kiln::wgsl {
namespace {

// How far an operand is taken apart, which is further than compilers look.
constexpr int kMostDepth = 4;

struct Part {
  Expr value;
  bool is_negated = false;
};

bool is_same(const Expr& a, const Expr& b) {
  const bool commutes = a.op() == b.op() && (a.op() == Op::Add || a.op() == Op::Mul);
  return a == b || (commutes && a.arg(0) == b.arg(1) && a.arg(1) == b.arg(0));
}

// The terms of a sum without their constant factors, or the factors of a product.
void take_apart(Op op, const Part& whole, std::vector<Part>& parts, int depth = kMostDepth) {
  const Expr& value = whole.value;
  if (value.is_constant()) return;
  const auto take = [&](size_t position, bool negates) {
    take_apart(op, {value.arg(position), whole.is_negated != negates}, parts, depth - 1);
  };
  if (depth > 0 && value.op() == Op::Neg) return take(0, true);
  if (depth > 0 && value.op() == Op::Mul && value.arg(1).is_constant()) return take(0, value.arg(1)->value.real < 0);
  if (depth > 0 && (value.op() == op || (op == Op::Add && value.op() == Op::Sub))) {
    take(0, false);
    return take(1, value.op() == Op::Sub);
  }
  parts.push_back(whole);
}

// Whether a term of `a` meets its negative in `b`, or a factor itself.
bool cancel(Op op, const Part& a, const Part& b) {
  std::vector<Part> left;
  std::vector<Part> right;
  take_apart(op, a, left);
  take_apart(op, b, right);
  return std::ranges::find_first_of(left, right, [&](const Part& x, const Part& y) {
           return is_same(x.value, y.value) && (op == Op::Mul || x.is_negated != y.is_negated);
         }) != left.end();
}

// Whether it is 0, or a flag that a compiler would turn from a factor into a choice.
bool is_evident_zero(const Expr& value, int depth = kMostDepth) {
  if (value.is_constant() || depth == 0) return value.is(0);
  switch (value.op()) {
    case Op::Cast: return value.arg(0).type() == Type::Bool || is_evident_zero(value.arg(0), depth - 1);
    case Op::Neg: return is_evident_zero(value.arg(0), depth - 1);
    case Op::Sub: return value.arg(0).is_constant() && is_evident_zero(value.arg(1), depth - 1);
    case Op::Select:
      return value.arg(1).is_constant() && value.arg(2).is_constant() && (value.arg(1).is(0) || value.arg(2).is(0));
    default: return false;
  }
}

// `x - y == 0` is not `x == y` where both are infinite.
bool compares_sum_with_zero(const Expr& a, const Expr& b) {
  const Expr& other = a.is(0) ? b : a;
  return (a.is(0) || b.is(0)) && (other.op() == Op::Add || other.op() == Op::Sub);
}

bool second_cancels(const Expr& value) {
  const Expr& a = value.arg(0);
  const Expr& b = value.arg(1);
  switch (value.op()) {
    case Op::Add: return cancel(Op::Add, {a}, {b});
    case Op::Sub: return cancel(Op::Add, {a}, {b, true});
    case Op::Equal:
    case Op::LessEqual: return cancel(Op::Add, {a}, {b, true}) || compares_sum_with_zero(a, b);
    case Op::Mul: return is_evident_zero(b) || (a.op() == Op::Exp && b.op() == Op::Exp);
    case Op::Div: return b.is(0) || cancel(Op::Mul, {a}, {b});
    default: return false;
  }
}

}  // namespace

std::optional<size_t> cancelling_operand(const Expr& value) {
  const Expr& first = value.arg(0);
  if (first.type() != Type::F32) return std::nullopt;
  const bool scales = value.op() == Op::Mul || value.op() == Op::Div;
  if ((scales && is_evident_zero(first)) || (value.op() == Op::Log && first.op() == Op::Exp)) return 0;
  return value->args.size() == 2 && second_cancels(value) ? std::optional<size_t>(1) : std::nullopt;
}

}  // namespace kiln::wgsl
