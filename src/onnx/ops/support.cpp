#include "onnx/ops/support.h"

#include <algorithm>
#include <array>

namespace kiln::onnx::ops {
namespace {

bool belongs(DType dtype, Types types) {
  switch (types) {
    case Types::Any: return true;
    case Types::Bool: return dtype == DType::Bool;
    case Types::Floats: return is_float(dtype);
    case Types::Integers: return is_integer(dtype);
    case Types::Numbers: return is_float(dtype) || is_integer(dtype);
    case Types::NumbersOrBool: return !is_minifloat(dtype) && dtype != DType::String;
    case Types::Comparable: return !is_minifloat(dtype);
    case Types::Indices: return dtype == DType::Int32 || dtype == DType::Int64;
    case Types::Bytes: return dtype == DType::Int8 || dtype == DType::Uint8;
  }
  return false;
}

Tensor single_input(const Node& node, int position, Types types) {
  const Tensor x = typed_input(node, position, types);
  if (!node.symbols().equal(x.size(), 1)) fail("input ", position, ": expected one element, got ", describe(x));
  return x;
}

}  // namespace

void require_type(std::string_view what, DType dtype, Types types) {
  constexpr std::array<std::string_view, 9> kNames{"",
                                                   "bool",
                                                   "a float type",
                                                   "an integer type",
                                                   "a float or integer type",
                                                   "a float, integer or bool type",
                                                   "a float, integer, bool or string type",
                                                   "int32 or int64",
                                                   "int8 or uint8"};
  require(belongs(dtype, types), what, ": expected ", kNames[static_cast<size_t>(types)], ", got ", dtype);
}

Tensor typed_input(const Node& node, int position, Types types, int rank) {
  const Tensor x = node.input(position);
  require_type(cat("input ", position), x.dtype(), types);
  if (rank != kAnyRank && x.rank() != rank) fail("input ", position, ": expected rank ", rank, ", got ", describe(x));
  return x;
}

Tensor ranked_input(const Node& node, int position, Types types, int least_rank) {
  const Tensor x = typed_input(node, position, types);
  if (x.rank() < least_rank) fail("input ", position, ": expected rank ", least_rank, " or more, got ", describe(x));
  return x;
}

Tensor input_like(const Node& node, int position, const Tensor& like, int rank) {
  const Tensor x = typed_input(node, position, Types::Any, rank);
  require(x.dtype() == like.dtype(), "input ", position, ": expected ", like.dtype(), ", got ", x.dtype());
  return x;
}

Tensor shaped_input(const Node& node, int position, Types types, const Shape& shape) {
  const Tensor x = typed_input(node, position, types);
  if (!same_shape(node.symbols(), x.shape(), shape)) {
    fail("input ", position, ": expected shape ", sizes_now(node.symbols(), shape), ", got ", describe(x));
  }
  return x;
}

Tensor shaped_like(const Node& node, int position, const Tensor& like, const std::optional<Shape>& shape) {
  input_like(node, position, like);
  return shaped_input(node, position, Types::Any, shape.value_or(like.shape()));
}

Tensor optional_shaped_input(const Node& node, int position, Types types, const Shape& shape) {
  return node.has_input(position) ? shaped_input(node, position, types, shape) : Tensor();
}

Expr scalar_input(const Node& node, int position, Types types) {
  const Tensor x = single_input(node, position, types);
  return x(Index(x.rank(), Expr(0)));
}

Expr size_input(const Node& node, int position) {
  single_input(node, position, Types::Integers);
  return node.input_dims(position)[0];
}

int64_t int_input(const Node& node, int position) { return node.symbols().pin(size_input(node, position)); }

double float_input(const Node& node, int position) {
  single_input(node, position, Types::NumbersOrBool);
  return node.input_floats(position)[0];
}

Shape shape_input(const Node& node, int position) {
  typed_input(node, position, Types::Integers);
  Shape shape = node.input_dims(position);
  for (const Expr& size : shape) {
    if (node.symbols().decide(size < 0)) {
      fail("input ", position, ": expected no negative size, got ", sizes_now(node.symbols(), shape));
    }
  }
  return shape;
}

Ints ints_attr_or_input(const Node& node, std::string_view name, int position) {
  if (!node.has_input(position)) return node.ints_attr(name, Ints{});
  typed_input(node, position, Types::Integers);
  return node.input_ints(position);
}

Exprs dims_attr_or_input(const Node& node, std::string_view name, int position) {
  if (node.has_attr(name)) return to_exprs(node.ints_attr(name));
  typed_input(node, position, Types::Integers);
  return node.input_dims(position);
}

bool flag_attr(const Node& node, std::string_view name, bool fallback) {
  return node.int_attr(name, fallback ? 1 : 0) != 0;
}

bool strict_flag_attr(const Node& node, std::string_view name, bool fallback) {
  const int64_t value = node.int_attr(name, fallback ? 1 : 0);
  require(value == 0 || value == 1, "attribute \"", name, "\": expected 0 or 1, got ", value);
  return value == 1;
}

int64_t positive_attr(const Node& node, std::string_view name, std::optional<int64_t> fallback) {
  const int64_t value = node.int_attr(name, fallback);
  require(value > 0 && value <= INT32_MAX, "attribute \"", name, "\": expected a positive 32-bit value, got ", value);
  return value;
}

int axis_attr(const Node& node, int rank, std::optional<int64_t> fallback) {
  return resolve_axis(node.int_attr("axis", fallback), rank);
}

int choice_attr(const Node& node, std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string value = node.string_attr(name, *choices.begin());
  const auto* found = std::find(choices.begin(), choices.end(), value);
  if (found == choices.end()) {
    fail("attribute \"", name, "\": expected one of ", join(choices, ", "), ", got \"", value, '"');
  }
  return static_cast<int>(found - choices.begin());
}

Expr divide_exactly(const Node& node, std::string_view what, const Expr& size, const Expr& divisor) {
  Symbols& symbols = node.symbols();
  if (!symbols.decide(divisor > 0 && eq(size % divisor, 0))) {
    fail("expected ", what, " to be a multiple of ", symbols.hint(divisor), ", got ", symbols.hint(size));
  }
  return size / divisor;
}

Expr safe_position(const Expr& value, const Expr& extent) {
  const Expr position = cast(Type::Index, value);
  return max(min(select(position < 0, position + extent, position), extent - 1), 0);
}

}  // namespace kiln::onnx::ops
