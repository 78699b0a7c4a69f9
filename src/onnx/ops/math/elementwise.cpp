// Arithmetic, comparisons, logic and the elementary functions.
#include <numbers>

#include "onnx/ops/families.h"

namespace kiln::onnx::ops {
namespace {

using Unary = Expr (*)(const Expr&);
using Binary = Expr (*)(const Expr&, const Expr&);

Tensor apply_unary(const Node& node, Types types, Unary function) {
  const Tensor x = typed_input(node, 0, types);
  return elementwise(x.dtype(), x, function);
}

template <Unary Function, Types kTypes = Types::Floats>
Outputs unary_op(const Node& node) {
  return apply_unary(node, kTypes, Function);
}

/// Before opset 7 the second operand is aligned at an axis of the first, not at its end.
Tensor aligned(const Node& node, const Tensor& a, const Tensor& b) {
  if (node.opset() >= 7 || !node.has_attr("axis") || !flag_attr(node, "broadcast")) return b;
  const int trailing = a.rank() - axis_attr(node, a.rank(), 0) - b.rank();
  if (trailing < 0) fail("expected a second operand that fits ", describe(a), " from the axis on, got ", describe(b));
  return reshape(b, joined(b.shape(), Shape(trailing, Expr(1))));
}

Tensor apply_binary(const Node& node, Types types, Binary function, std::optional<DType> dtype = std::nullopt) {
  const Tensor a = typed_input(node, 0, types);
  const Tensor b = aligned(node, a, input_like(node, 1, a));
  return elementwise(dtype.value_or(a.dtype()), {a, b}, [&](const Exprs& v) { return function(v[0], v[1]); });
}

template <Binary Function, Types kTypes = Types::Numbers>
Outputs binary_op(const Node& node) {
  return apply_binary(node, kTypes, Function);
}

template <Binary Function, Types kTypes = Types::Numbers>
Outputs comparison(const Node& node) {
  return apply_binary(node, kTypes, Function, DType::Bool);
}

Tensor fold_inputs(const Node& node, Reducer reducer, int divisor) {
  Tensors operands{typed_input(node, 0, Types::Numbers)};
  for (int i = 1; i < node.input_count(); ++i) operands.push_back(input_like(node, i, operands[0]));
  if (operands.size() == 1) return operands[0];
  const auto fold = [&](DType dtype, const Tensors& parts, int by) {
    return elementwise(dtype, parts, [&](const Exprs& values) {
      Expr result = values[0];
      for (const Expr& value : tail(values, 1)) result = combine(reducer, result, value);
      return by == 1 ? result : result / by;
    });
  };
  // A few at a time, so that no formula grows with the number of inputs.
  constexpr int kAtOnce = 6;
  const DType dtype = operands[0].dtype();
  const DType partial = is_float(dtype) && bits_of(dtype) < 32 ? DType::Float32 : dtype;
  int next = 0;
  for (; std::ssize(operands) - next > kAtOnce; next += kAtOnce) {
    operands.push_back(fold(partial, {operands.begin() + next, operands.begin() + next + kAtOnce}, 1));
  }
  return fold(dtype, {operands.begin() + next, operands.end()}, divisor);
}

template <Reducer kReducer>
Outputs variadic(const Node& node) {
  return fold_inputs(node, kReducer, 1);
}

Tensor mean_of_inputs(const Node& node) { return fold_inputs(node, Reducer::Sum, node.input_count()); }

Expr with_sign_of(const Expr& x, const Expr& magnitude) { return select(x < 0, -magnitude, magnitude); }

Expr sign(const Expr& x) { return select(x > 0, 1, select(x < 0, cast(x.type(), -1), x)); }
Expr reciprocal(const Expr& x) { return 1 / x; }
Expr tangent(const Expr& x) { return sin(x) / cos(x); }

/// Half the angle of (x, y) on the unit circle has the tangent y / (1 + x), which never divides by zero here.
Expr arc_sine(const Expr& x) { return 2 * atan(x / (1 + sqrt((1 - x) * (1 + x)))); }

Expr arc_cosine(const Expr& x) {
  const Expr angle = 2 * atan(sqrt((1 - abs(x)) / (1 + abs(x))));
  return select(x < 0, std::numbers::pi - angle, angle);
}

/// exp(|x|) / 2, which stays finite a little longer than exp(|x|).
Expr half_exp(const Expr& x) { return select(abs(x) < 80, exp(abs(x)) * 0.5, exp(abs(x) - std::numbers::ln2)); }

Expr hyperbolic_sine(const Expr& x) {
  const Expr grown = expm1(abs(x));
  return with_sign_of(x, select(abs(x) < 20, (grown + grown / (grown + 1)) * 0.5, half_exp(x)));
}

Expr hyperbolic_cosine(const Expr& x) { return half_exp(x) + exp(-abs(x)) * 0.5; }

// Past this, x * x + 1 equals x * x even in float64, and squaring may overflow.
constexpr double kHuge = 1e9;

Expr area_sine(const Expr& x) {
  const Expr a = abs(x);
  return with_sign_of(x, select(a > kHuge, log(a) + std::numbers::ln2, log1p(a + a * a / (1 + sqrt(a * a + 1)))));
}

Expr area_cosine(const Expr& x) {
  return select(x > kHuge, log(x) + std::numbers::ln2, log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)));
}

Expr area_tangent(const Expr& x) { return (log1p(x) - log1p(-x)) * 0.5; }

Expr floored_remainder(const Expr& a, const Expr& b) {
  const Expr remainder = a % b;
  const Expr zero = is_real(a.type()) ? with_sign_of(b, abs(remainder)) : remainder;
  return select(eq(remainder, 0), zero, select((remainder < 0) ^ (b < 0), remainder + b, remainder));
}

Tensor mod(const Node& node) {
  if (flag_attr(node, "fmod")) return apply_binary(node, Types::Numbers, operator%);
  const DType dtype = node.input(0).dtype();
  require(node.opset() >= 28 || !is_float(dtype), "expected fmod=1 for ", dtype, " operands, got fmod=0");
  return apply_binary(node, Types::Numbers, floored_remainder);
}

Tensor power(const Node& node) {
  const Tensor base = typed_input(node, 0, Types::Numbers);
  const Tensor exponent = aligned(node, base, typed_input(node, 1, Types::Numbers));
  return elementwise(base.dtype(), {base, exponent}, [&](const Exprs& v) {
    Expr result = pow(v[0], cast(base.type(), v[1]));
    if (is_float(base.dtype()) || !is_float(exponent.dtype())) return result;
    // Whole powers of an integer stay exact.
    const Expr whole = v[1] >= 0 && eq(floor(v[1]), v[1]);
    return select(whole, result, cast(base.type(), pow(cast(exponent.type(), v[0]), v[1])));
  });
}

Tensor bit_shift(const Node& node) {
  require(node.has_attr("direction"), "expected the attribute \"direction\", got none");
  const bool left = choice_attr(node, "direction", {"LEFT", "RIGHT"}) == 0;
  return apply_binary(node, Types::Integers, left ? Binary(operator<<) : Binary(operator>>));
}

Tensor where(const Node& node) {
  const Tensor condition = typed_input(node, 0, Types::Bool);
  const Tensor a = node.input(1);
  return elementwise(a.dtype(), {condition, a, input_like(node, 2, a)},
                     [](const Exprs& v) { return select(v[0], v[1], v[2]); });
}

Tensor clip(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Numbers);
  const auto bound = [&](std::string_view name, int position) -> Expr {
    if (node.has_attr(name)) return node.float_attr(name);
    if (!node.has_input(position)) return {};
    input_like(node, position, x);
    return scalar_input(node, position, Types::Any);
  };
  const Expr low = bound("min", 1);
  const Expr high = bound("max", 2);
  if (!low.defined() && !high.defined()) return x;
  return elementwise(x.dtype(), x, [&](const Expr& value) {
    const Expr raised = low.defined() ? max(value, low) : value;
    return high.defined() ? min(raised, high) : raised;
  });
}

Tensor gated_add(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 1);
  return elementwise(x.dtype(),
                     {x, shaped_like(node, 1, x), shaped_like(node, 2, x, replaced(x.shape(), x.rank() - 1, 1))},
                     [](const Exprs& v) { return v[0] + v[1] * v[2]; });
}

constexpr Operator kOperators[] = {
    {"Abs", unary_op<abs, Types::Numbers>},
    {"Acos", unary_op<arc_cosine>},
    {"Acosh", unary_op<area_cosine>},
    {"Add", binary_op<operator+ >},
    {"And", binary_op<operator&&, Types::Bool>},
    {"Asin", unary_op<arc_sine>},
    {"Asinh", unary_op<area_sine>},
    {"Atan", unary_op<atan>},
    {"Atanh", unary_op<area_tangent>},
    {"BitShift", op<bit_shift>},
    {"BitwiseAnd", binary_op<operator&, Types::Integers>},
    {"BitwiseNot", unary_op<operator!, Types::Integers>},
    {"BitwiseOr", binary_op<operator|, Types::Integers>},
    {"BitwiseXor", binary_op<operator^, Types::Integers>},
    {"Ceil", unary_op<ceil>},
    {"Clip", op<clip>},
    {"Cos", unary_op<cos>},
    {"Cosh", unary_op<hyperbolic_cosine>},
    {"Div", binary_op<operator/ >},
    {"Equal", comparison<eq, Types::Comparable>},
    {"Erf", unary_op<erf>},
    {"Exp", unary_op<exp>},
    {"Expm1", unary_op<expm1>},
    {"Floor", unary_op<floor>},
    {"Greater", comparison<(operator>)>},
    {"GreaterOrEqual", comparison<(operator>=)>},
    {"Less", comparison<(operator<)>},
    {"LessOrEqual", comparison<(operator<=)>},
    {"Log", unary_op<log>},
    {"Log1p", unary_op<log1p>},
    {"Max", variadic<Reducer::Max>},
    {"Mean", op<mean_of_inputs>},
    {"Min", variadic<Reducer::Min>},
    {"Mod", op<mod>},
    {"Mul", binary_op<operator*>},
    {"Neg", unary_op<operator-, Types::Numbers>},
    {"Not", unary_op<operator!, Types::Bool>},
    {"Or", binary_op<operator||, Types::Bool>},
    {"Pow", op<power>},
    {"Reciprocal", unary_op<reciprocal>},
    {"Round", unary_op<round>},
    {"Sigmoid", unary_op<sigmoid>},
    {"Sign", unary_op<sign, Types::Numbers>},
    {"Sin", unary_op<sin>},
    {"Sinh", unary_op<hyperbolic_sine>},
    {"Sqrt", unary_op<sqrt>},
    {"Sub", binary_op<(operator-)>},
    {"Sum", variadic<Reducer::Sum>},
    {"Tan", unary_op<tangent>},
    {"Tanh", unary_op<tanh>},
    {"Where", op<where>},
    {"Xor", binary_op<operator^, Types::Bool>},
    {"com.microsoft.GatedAdd", op<gated_add>},
};

}  // namespace

Family elementwise_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
