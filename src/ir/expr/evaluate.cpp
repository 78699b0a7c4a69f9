#include "ir/expr/evaluate.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/error.h"

namespace kiln {
namespace {

Scalar truth(bool value) { return {.integer = value ? 1 : 0}; }

double real_result(Op op, double a, double b) {
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::Mod: return std::fmod(a, b);
    case Op::Min: return std::isnan(a) || a < b ? a : b;
    case Op::Max: return std::isnan(a) || a > b ? a : b;
    case Op::Pow: return std::pow(a, b);
    case Op::Neg: return -a;
    case Op::Abs: return std::abs(a);
    case Op::Floor: return std::floor(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Log: return std::log(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Atan: return std::atan(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Sigmoid: return 1 / (1 + std::exp(-a));
    case Op::Erf: return std::erf(a);
    default: bug("no such operation on reals");
  }
}

bool is_unsigned(Type type) { return type == Type::U32 || type == Type::U64; }

bool is_less(Type type, Scalar a, Scalar b) {
  if (is_real(type)) return a.real < b.real;
  return type == Type::U64 ? static_cast<uint64_t>(a.integer) < static_cast<uint64_t>(b.integer)
                           : a.integer < b.integer;
}

bool is_equal(Type type, Scalar a, Scalar b) { return is_real(type) ? a.real == b.real : a.integer == b.integer; }

uint64_t integer_quotient(Type type, int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (type == Type::U64) return static_cast<uint64_t>(a) / static_cast<uint64_t>(b);
  if (b == -1) return -static_cast<uint64_t>(a);
  const bool rounds_down = type == Type::Index && a % b != 0 && (a < 0) != (b < 0);
  return a / b - (rounds_down ? 1 : 0);
}

uint64_t integer_power(Type type, int64_t base, int64_t exponent) {
  if (exponent < 0 && !is_unsigned(type)) {
    if (base != 1 && base != -1) return 0;
    exponent &= 1;
  }
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest >>= 1, square *= square) {
    if ((rest & 1) != 0) result *= square;
  }
  return result;
}

uint64_t integer_result(Op op, Type type, Scalar left, Scalar right) {
  const auto a = static_cast<uint64_t>(left.integer);
  const auto b = static_cast<uint64_t>(right.integer);
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return integer_quotient(type, left.integer, right.integer);
    case Op::Mod: return b == 0 ? 0 : a - b * integer_quotient(type, left.integer, right.integer);
    case Op::Min: return is_less(type, left, right) ? a : b;
    case Op::Max: return is_less(type, left, right) ? b : a;
    case Op::Pow: return integer_power(type, left.integer, right.integer);
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Not: return type == Type::Bool ? a ^ 1 : ~a;
    case Op::ShiftLeft: return b > 63 ? 0 : a << b;
    case Op::ShiftRight:
      if (type == Type::U64) return b > 63 ? 0 : a >> b;
      return left.integer >> std::min<uint64_t>(b, 63);
    default: bug("no such operation on integers");
  }
}

int64_t truncated(Type type, double value) {
  if (std::isnan(value)) return 0;
  switch (type) {
    case Type::U32: return static_cast<int64_t>(std::clamp<double>(value, 0, UINT32_MAX));
    case Type::U64: return value >= 0x1p64 ? -1 : static_cast<int64_t>(static_cast<uint64_t>(std::max(value, 0.0)));
    case Type::I32: return static_cast<int64_t>(std::clamp<double>(value, INT32_MIN, INT32_MAX));
    default: return value >= 0x1p63 ? INT64_MAX : static_cast<int64_t>(std::max(value, -0x1p63));
  }
}

Scalar converted(Type to, Type from, Scalar value) {
  if (is_real(from)) return is_real(to) ? value : Scalar{.integer = truncated(to, value.real)};
  if (!is_real(to)) return value;
  if (from == Type::U64) return {.real = static_cast<double>(static_cast<uint64_t>(value.integer))};
  return {.real = to == Type::F32 ? static_cast<float>(value.integer) : static_cast<double>(value.integer)};
}

Scalar reinterpreted(Type to, Type from, Scalar value) {
  if (from == Type::F32) return {.integer = std::bit_cast<uint32_t>(static_cast<float>(value.real))};
  return to == Type::F32 ? Scalar{.real = std::bit_cast<float>(static_cast<uint32_t>(value.integer))} : value;
}

Scalar narrowed(DType dtype, Scalar value) {
  std::array<std::byte, 8> stored{};
  write_element(dtype, stored.data(), 0, value);
  return read_element(dtype, stored.data(), 0);
}

}  // namespace

Scalar normalised(Type type, Scalar value) {
  switch (type) {
    case Type::F32: return {.real = static_cast<float>(value.real)};
    case Type::I32: return {.integer = static_cast<int32_t>(value.integer)};
    case Type::U32: return {.integer = static_cast<uint32_t>(value.integer)};
    default: return value;
  }
}

Scalar apply(const ExprNode& node, Scalar a, Scalar b, Scalar c) {
  const Type type = node.args[0].type();
  switch (node.op) {
    case Op::Select: return a.integer != 0 ? b : c;
    case Op::Less: return truth(is_less(type, a, b));
    case Op::LessEqual: return truth(is_less(type, a, b) || is_equal(type, a, b));
    case Op::Equal: return truth(is_equal(type, a, b));
    case Op::IsNan: return truth(std::isnan(a.real));
    case Op::Cast: return normalised(node.type, converted(node.type, type, a));
    case Op::Bitcast: return normalised(node.type, reinterpreted(node.type, type, a));
    case Op::Narrow: return narrowed(node.dtype, a);
    default: break;
  }
  if (is_real(type)) return normalised(type, {.real = real_result(node.op, a.real, b.real)});
  return normalised(type, {.integer = static_cast<int64_t>(integer_result(node.op, type, a, b))});
}

Scalar evaluate(const Expr& expr, std::span<const int64_t> symbols) {
  if (expr.op() == Op::Var || is_read(expr.op())) bug(expr, " is not known before a run");
  switch (expr.op()) {
    case Op::Const: return expr->value;
    case Op::Symbol: return {.integer = symbols[expr->id]};
    case Op::Select: return evaluate(expr.arg(evaluate(expr.arg(0), symbols).integer != 0 ? 1 : 2), symbols);
    default: break;
  }
  const Scalar second = expr->args.size() > 1 ? evaluate(expr.arg(1), symbols) : Scalar{};
  return apply(*expr.node(), evaluate(expr.arg(0), symbols), second);
}

}  // namespace kiln
