// Changes of type, and tests of a float's class.
#include "onnx/ops/families.h"
#include "onnx/ops/math/minifloat.h"

namespace kiln::onnx::ops {
namespace {

Tensor convert(const Node& node, DType to) {
  const Tensor x = node.input(0);
  if (x.dtype() == to) return x;
  require(x.dtype() != DType::String && to != DType::String,
          "expected no cast between strings and numbers, got one from ", x.dtype(), " to ", to);
  const bool saturate = flag_attr(node, "saturate", true);
  return elementwise(to, x, [&](const Expr& element) {
    const Expr value = decoded(x.dtype(), element);
    if (to == DType::Float8E8M0) {
      const auto rounding = enum_attr<PowerRounding>(node, "round_mode", {"up", "down", "nearest"});
      return encode_power_of_two(cast(Type::F32, value), saturate, rounding);
    }
    if (is_minifloat(to)) return encode_minifloat(to, cast(Type::F32, value), saturate);
    if (to == DType::Bool) return !eq(value, 0);
    // A negative real wraps into a small unsigned type, as it does on CPUs.
    const bool wraps = is_real(value.type()) && is_integer(to) && bits_of(to) < 32;
    return narrow(to, wraps ? cast(Type::I32, value) : value);
  });
}

Tensor cast_to(const Node& node) {
  const bool to_strings = node.int_attr("to") == static_cast<int64_t>(DType::String);
  return convert(node, to_strings ? DType::String : node.dtype_attr("to"));
}

Tensor cast_like(const Node& node) { return convert(node, node.input(1).dtype()); }

/// An element's bits, as a U32 or a U64.
Expr bits_of_element(DType dtype, const Expr& x) {
  if (bits_of(dtype) == 64) return bitcast(Type::U64, x);
  if (!is_float(dtype)) return cast(Type::U32, x);
  const Expr bits = bitcast(Type::U32, narrow(dtype, x));
  if (dtype != DType::Float16) return dtype == DType::Bfloat16 ? bits >> 16 : bits;
  const Expr magnitude = (bits & INT32_MAX) >> 13;
  const Expr subnormal = cast(Type::U32, round(abs(x) * 0x1p24));
  const Expr rebased = magnitude - select(magnitude >= 0x3fc00, 0x38000, cast(Type::U32, 0x1c000));
  return select(magnitude < 0x1c400, subnormal, rebased) | ((bits >> 31) << 15);
}

Expr element_of_bits(DType dtype, const Expr& bits) {
  if (dtype == DType::Bool) return !eq(bits & 0xff, 0);
  if (!is_float(dtype)) return cast(compute_type(dtype), bits);
  if (dtype != DType::Float16) return bitcast(compute_type(dtype), dtype == DType::Bfloat16 ? bits << 16 : bits);
  return float16_of_bits(bits);
}

Tensor bit_cast(const Node& node) {
  const Tensor x = node.input(0);
  const DType to = node.dtype_attr("to");
  require(x.dtype() != DType::String, "input 0: expected numbers, got strings");
  require(bits_of(to) == bits_of(x.dtype()), "expected a type as wide as ", x.dtype(), ", got ", to);
  if (to == x.dtype()) return x;
  return elementwise(to, x, [&](const Expr& value) { return element_of_bits(to, bits_of_element(x.dtype(), value)); });
}

Tensor classify(const Node& node, UnaryFn test) {
  const Tensor x = node.input(0);
  if (!is_minifloat(x.dtype())) typed_input(node, 0, Types::Floats);
  return elementwise(DType::Bool, x, [&](const Expr& element) { return test(decoded(x.dtype(), element)); });
}

Tensor is_not_a_number(const Node& node) { return classify(node, &is_nan); }

Tensor is_infinite(const Node& node) {
  return classify(node, [&](const Expr& x) {
    // Bits are compared because a shader compiler may assume that no infinity occurs.
    const Type bits = x.type() == Type::F64 ? Type::U64 : Type::U32;
    const auto equals = [&](double value) { return eq(bitcast(bits, x), bitcast(bits, cast(x.type(), value))); };
    return (Expr(flag_attr(node, "detect_positive", true)) && equals(kInfinity)) ||
           (Expr(flag_attr(node, "detect_negative", true)) && equals(-kInfinity));
  });
}

constexpr Operator kOperators[] = {
    {"BitCast", op<bit_cast>},      {"Cast", op<cast_to>, "Not between strings and numbers."},
    {"CastLike", op<cast_like>},    {"IsInf", op<is_infinite>},
    {"IsNaN", op<is_not_a_number>},
};

}  // namespace

Family cast_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
