// Tensors made from attributes and sizes.
#include <algorithm>
#include <cmath>

#include "onnx/ops/families.h"

namespace kiln::onnx::ops {
namespace {

Tensor as_scalar(const Tensor& x) { return x.graph().constant(x.dtype(), {}, x.definition().data); }

Tensor constant_value(const Node& node) {
  Graph& graph = node.graph();
  if (node.has_attr("value")) return node.tensor_attr("value");
  if (node.has_attr("sparse_value")) return node.tensor_attr("sparse_value");
  if (node.has_attr("value_ints")) return integer_table(graph, DType::Int64, node.ints_attr("value_ints"));
  if (node.has_attr("value_floats")) return real_table(graph, DType::Float32, node.floats_attr("value_floats"));
  if (node.has_attr("value_int")) return as_scalar(integer_table(graph, DType::Int64, {node.int_attr("value_int")}));
  if (node.has_attr("value_strings")) return integer_table(graph, DType::String, node.codes_attr("value_strings"));
  if (node.has_attr("value_string"))
    return as_scalar(integer_table(graph, DType::String, {node.code_attr("value_string")}));
  require(node.has_attr("value_float"), "expected a value attribute, got none");
  return as_scalar(real_table(graph, DType::Float32, {node.float_attr("value_float")}));
}

Tensor constant_of_shape(const Node& node) {
  const Shape shape = shape_input(node, 0);
  if (!node.has_attr("value")) return filled(node.graph(), DType::Float32, shape, 0);
  const Tensor value = node.tensor_attr("value");
  if (!value.size().is(1)) fail("attribute \"value\": expected one element, got ", describe(value));
  return filled(node.graph(), value.dtype(), shape, value(Index(value.rank(), Expr(0))));
}

Tensor shape_of(const Node& node) {
  const Tensor x = node.input(0);
  const auto bound = [&](std::string_view name, int fallback) {
    const int64_t axis = node.int_attr(name, fallback);
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank()));
  };
  return size_vector(node.graph(), picked(x.shape(), axes_between(bound("start", 0), bound("end", x.rank()))));
}

Tensor size_of(const Node& node) { return filled(node.graph(), DType::Int64, {}, node.input(0).size()); }

Tensor eye_like(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Any, 2);
  const DType dtype = node.dtype_attr("dtype", x.dtype());
  require_type("the result", dtype, Types::NumbersOrBool);
  const int64_t offset = std::clamp<int64_t>(node.int_attr("k", 0), -INT32_MAX, INT32_MAX);
  return node.graph().map(dtype, x.shape(), [&](const Index& at) { return eq(at[1] - at[0], offset); });
}

/// A Range's operand as an Index, where it is a whole number. Real ones are often sizes that were cast.
Expr whole_operand(const Node& node, int position) {
  if (!is_float(node.input(position).dtype())) return size_input(node, position);
  const std::optional<Exprs> known = node.known_elements(node.input(position));
  if (known && known->size() == 1) {
    Expr value = known->front();
    while (value.op() == Op::Cast && is_real(value.type())) value = value.arg(0);
    if (!is_real(value.type())) return cast(Type::Index, value);
  }
  const double value = float_input(node, position);
  return value == std::floor(value) && std::abs(value) < 0x1p24 ? Expr(static_cast<int64_t>(value)) : Expr();
}

Tensor real_range(const Node& node, DType dtype) {
  const double start = float_input(node, 0);
  const double delta = float_input(node, 2);
  const double span = float_input(node, 1) - start;
  const double count = std::ceil((dtype == DType::Float64 ? span : static_cast<float>(span)) / delta);
  require(delta != 0 && count <= INT32_MAX, "expected a range of fewer than 2^31 steps, got ", span, " / ", delta);
  return node.graph().map(dtype, {static_cast<int64_t>(std::max(count, 0.0))},
                          [&](const Index& at) { return start + cast(compute_type(dtype), at[0]) * delta; });
}

Tensor range(const Node& node) {
  const Tensor first = typed_input(node, 0, Types::Numbers);
  input_like(node, 1, first);
  input_like(node, 2, first);
  const Expr start = whole_operand(node, 0);
  const Expr limit = whole_operand(node, 1);
  const Expr delta = whole_operand(node, 2);
  if (!start.defined() || !limit.defined() || !delta.defined()) return real_range(node, first.dtype());
  Symbols& symbols = node.symbols();
  require(!symbols.equal(delta, 0), "expected a step other than 0, got 0");
  const Expr count = symbols.decide(delta > 0) ? ceil_div(limit - start, delta) : ceil_div(start - limit, -delta);
  const auto is_small = [](const Expr& x) { return !x.is_constant() || x->range.within(-(1 << 30), 1 << 30); };
  const Type type = is_small(start) && is_small(limit) && is_small(delta) ? Type::Index : Type::I64;
  return node.graph().map(first.dtype(), {symbols.decide(count >= 0) ? count : 0},
                          [&](const Index& at) { return start + cast(type, at[0]) * delta; });
}

constexpr Operator kOperators[] = {
    {"Constant", op<constant_value>}, {"ConstantOfShape", op<constant_of_shape>},
    {"EyeLike", op<eye_like>},        {"Range", op<range>},
    {"Shape", op<shape_of>},          {"Size", op<size_of>},
};

}  // namespace

Family creation_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
