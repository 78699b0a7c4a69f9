// Linear quantisation, and the operators that compute on quantised integers.
#include "onnx/ops/quant/quantization.h"

#include "onnx/ops/families.h"
#include "onnx/ops/math/minifloat.h"
#include "onnx/ops/nn/window.h"

namespace kiln::onnx::ops {
namespace {

Expr as_real(const Tensor& x, const Index& at) { return cast(Type::F32, decoded(x.dtype(), x(at))); }

/// A scale or a zero point, for the whole of `x`, for each position along `axis`, or for each block along it.
/// The result broadcasts against `x`.
Tensor spread(const Node& node, int position, const Tensor& x, int64_t given_axis, int64_t block = 0) {
  const Tensor values = node.input(position);
  if (is_now(node.symbols(), values.size(), 1)) return reshape(values, {});
  const int axis = resolve_axis(given_axis, x.rank());
  if (block == 0) {
    return reshape(shaped_input(node, position, Types::Any, {x.dim(axis)}),
                   replaced(Shape(x.rank(), Expr(1)), axis, x.dim(axis)));
  }
  shaped_input(node, position, Types::Any, replaced(x.shape(), axis, ceil_div(x.dim(axis), block)));
  return moved(values, x.shape(), [&](const Index& at) { return replaced(at, axis, at[axis] / block); });
}

Tensor spread_by_attrs(const Node& node, int position, const Tensor& x) {
  if (position == 2 && !node.has_input(position)) return filled(node.graph(), DType::Int32, {}, 0);
  const int64_t block = node.int_attr("block_size", 0) == 0 ? 0 : positive_attr(node, "block_size");
  return spread(node, position, x, node.int_attr("axis", 1), block);
}

/// An attribute in which 0 means that it is not given.
DType chosen_dtype(const Node& node, std::string_view name, DType fallback) {
  return node.int_attr(name, 0) == 0 ? fallback : node.dtype_attr(name);
}

/// Rounds an F32 that is already divided by the scale.
Expr to_integer(DType dtype, const Expr& scaled, const Expr& zero) {
  const Expr shifted = round(scaled) + cast(Type::F32, zero);
  return cast(Type::I32, clamp(shifted, range_of(dtype).min, range_of(dtype).max));
}

Tensor quantize_linear(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Numbers);
  const DType dtype = chosen_dtype(node, "output_dtype", node.has_input(2) ? node.input(2).dtype() : DType::Uint8);
  require((is_integer(dtype) && bits_of(dtype) <= 32) || is_minifloat(dtype), "expected a quantised type, got ", dtype);
  require(!node.has_input(2) || node.input(2).dtype() == dtype, "input 2: expected ", dtype, ", the output's type");
  const Tensor scale = spread_by_attrs(node, 1, x);
  const Tensor zero = spread_by_attrs(node, 2, x);
  const DType precision = chosen_dtype(node, "precision", DType::Float32);
  require_type("attribute \"precision\"", precision, Types::Floats);
  return elementwise(dtype, {x, scale, zero}, [&](const Exprs& v) {
    const Expr quotient = narrow(precision, v[0]) / narrow(precision, decoded(scale.dtype(), v[1]));
    const Expr scaled = cast(Type::F32, narrow(precision, quotient));
    if (!is_minifloat(dtype)) return to_integer(dtype, scaled, v[2]);
    const Expr shifted = node.has_input(2) ? scaled + decoded(dtype, v[2]) : scaled;
    return encode_minifloat(dtype, shifted, flag_attr(node, "saturate", true));
  });
}

Tensor dequantize_linear(const Node& node) {
  const Tensor x = node.input(0);
  if (!is_minifloat(x.dtype())) typed_input(node, 0, Types::Integers);
  const DType dtype = chosen_dtype(node, "output_dtype", node.input(1).dtype());
  require_type("the result", dtype, Types::Floats);
  if (node.has_input(2)) input_like(node, 2, x);
  const Tensor scale = spread_by_attrs(node, 1, x);
  const Tensor zero = spread_by_attrs(node, 2, x);
  return node.graph().map(dtype, x.shape(), [&](const Index& at) {
    const auto real = [&](const Tensor& y) { return as_real(y, broadcast_index(node.symbols(), y.shape(), at)); };
    return (node.has_input(2) ? real(x) - real(zero) : real(x)) * real(scale);
  });
}

/// The quantised values, their scale and their zero point.
Tensors dynamic_quantize_linear(const Node& node) {
  const Tensor x = retyped(typed_input(node, 0, Types::Floats), DType::Float32);
  const Quantized y = quantize_dynamically(x, axes_between(0, x.rank()));
  return {y.values, reshape(y.scale, {}), reshape(y.zero, {})};
}

/// The int32 distance of `x` from a zero point, which may be absent.
Tensor centred(const Tensor& x, const Tensor& zero) {
  if (!zero) return retyped(x, DType::Int32);
  require(zero.dtype() == x.dtype(), "expected a zero point of type ", x.dtype(), ", got ", zero.dtype());
  return elementwise(DType::Int32, {x, broadcast_to(zero, x.shape())},
                     [](const Exprs& v) { return cast(Type::I32, v[0]) - cast(Type::I32, v[1]); });
}

enum class Side : uint8_t { Rows, Columns };

/// A scale or zero point of a matrix: one, or one for each row of the left or column of the right operand.
Tensor matrix_parameter(const Node& node, int position, Side side) {
  const Tensor values = node.optional_input(position);
  if (!values) return values;
  if (is_now(node.symbols(), values.size(), 1)) return reshape(values, {});
  if (side == Side::Rows && values.rank() == 1) return unsqueeze(values, 1);
  if (values.rank() > 1 && !node.symbols().equal(values.dim(side == Side::Rows ? -1 : -2), 1)) {
    fail("input ", position, ": expected a value for each ", side == Side::Rows ? "row" : "column", ", got ",
         describe(values));
  }
  return values;
}

Tensor centred_matrix(const Node& node, int position, int zero_position, Side side) {
  return centred(typed_input(node, position, Types::Bytes), matrix_parameter(node, zero_position, side));
}

Tensor matrix_scale(const Node& node, int position, Side side) {
  typed_input(node, position, Types::Floats);
  return retyped(matrix_parameter(node, position, side), DType::Float32);
}

Expr scale_input(const Node& node, int position) {
  return cast(Type::F32, scalar_input(node, position, Types::Floats));
}

Expr zero_input(const Node& node, int position) {
  return node.has_input(position) ? cast(Type::F32, scalar_input(node, position, Types::Bytes)) : 0;
}

/// Int32 sums times the product of two scales, quantised by the scale at `position` and the zero point after it.
Tensor requantize(const Node& node, const Tensor& sums, const Tensor& left_scale, const Tensor& right_scale,
                  int position) {
  const DType dtype = typed_input(node, position + 1, Types::Bytes).dtype();
  const Tensor factor = elementwise(DType::Float32, {left_scale, right_scale},
                                    [&](const Exprs& v) { return v[0] * v[1] / scale_input(node, position); });
  return elementwise(dtype, {sums, broadcast_to(factor, sums.shape())}, [&](const Exprs& v) {
    return to_integer(dtype, cast(Type::F32, v[0]) * v[1], scalar_input(node, position + 1, Types::Bytes));
  });
}

Tensor matmul_integer(const Node& node) {
  return matmul(DType::Int32, centred_matrix(node, 0, 2, Side::Rows), centred_matrix(node, 1, 3, Side::Columns));
}

Tensor qlinear_matmul(const Node& node) {
  const Tensor sums =
      matmul(DType::Int32, centred_matrix(node, 0, 2, Side::Rows), centred_matrix(node, 3, 5, Side::Columns));
  return requantize(node, sums, matrix_scale(node, 1, Side::Rows), matrix_scale(node, 4, Side::Columns), 6);
}

Tensor scaled_product(const Node& node, const Tensor& a, const Tensor& a_scale, int b_scale, int b_zero,
                      int bias_position) {
  const Tensor sums = matmul(DType::Int32, a, centred_matrix(node, 1, b_zero, Side::Columns));
  Tensors operands{sums, a_scale, matrix_scale(node, b_scale, Side::Columns)};
  if (node.has_input(bias_position)) operands.push_back(typed_input(node, bias_position, Types::Floats));
  for (Tensor& operand : operands) operand = broadcast_to(operand, sums.shape());
  return elementwise(node.input(b_scale).dtype(), operands, [](const Exprs& v) {
    const Expr value = cast(Type::F32, v[0]) * (v[1] * v[2]);
    return v.size() > 3 ? value + cast(Type::F32, v[3]) : value;
  });
}

Tensor matmul_integer_to_float(const Node& node) { return real_product(node, {.scales = 2, .zeros = 4, .bias = 6}); }

/// Without a scale for the result, that is float32.
Tensor qgemm(const Node& node) {
  const auto matrix = [&](int position, std::string_view is_transposed, Side side) {
    const Tensor x = typed_input(node, position, Types::Bytes, 2);
    return centred(flag_attr(node, is_transposed) ? transpose(x, {1, 0}) : x,
                   matrix_parameter(node, position + 2, side));
  };
  Tensor sums = matmul(DType::Int32, matrix(0, "transA", Side::Rows), matrix(3, "transB", Side::Columns));
  if (node.has_input(6)) {
    sums = elementwise(DType::Int32, {sums, broadcast_to(input_like(node, 6, sums), sums.shape())},
                       [](const Exprs& v) { return v[0] + v[1]; });
  }
  const Tensor a_scale = filled(node.graph(), DType::Float32, {}, node.float_attr("alpha", 1) * scale_input(node, 1));
  const Tensor b_scale = matrix_scale(node, 4, Side::Columns);
  if (node.has_input(7)) return requantize(node, sums, a_scale, b_scale, 7);
  return elementwise(DType::Float32, {sums, a_scale, broadcast_to(b_scale, sums.shape())},
                     [](const Exprs& v) { return cast(Type::F32, v[0]) * (v[1] * v[2]); });
}

Tensor dynamic_quantize_matmul(const Node& node) {
  const Tensors a = dynamic_quantize_linear(node);
  return scaled_product(node, centred(a[0], a[2]), a[1], 2, 3, 4);
}

Tensor integer_convolution(const Node& node, int weights_position, int weights_zero_position) {
  const Tensor x = typed_input(node, 0, Types::Bytes);
  const Tensor weights = typed_input(node, weights_position, Types::Bytes);
  const Window window = convolution_window(node, x, weights);
  const auto zero = [&](int position, const Tensor& of, int axis) {
    return node.has_input(position) ? spread(node, position, of, axis) : Tensor();
  };
  return convolve(DType::Int32, centred(x, zero(2, x, 1)), centred(weights, zero(weights_zero_position, weights, 0)),
                  window, node.int_attr("group", 1));
}

Tensor conv_integer(const Node& node) { return integer_convolution(node, 1, 3); }

Tensor qlinear_conv(const Node& node) {
  Tensor sums = integer_convolution(node, 3, 5);
  if (const Tensor bias = optional_shaped_input(node, 8, Types::Indices, {sums.dim(1)})) {
    sums = node.graph().map(DType::Int32, sums.shape(),
                            [&](const Index& at) { return sums(at) + cast(Type::I32, bias({at[1]})); });
  }
  typed_input(node, 4, Types::Floats);
  return requantize(node, sums, filled(node.graph(), DType::Float32, {}, scale_input(node, 1)),
                    retyped(spread(node, 4, sums, 1), DType::Float32), 6);
}

constexpr Operator kOperators[] = {
    {"ConvInteger", op<conv_integer>},
    {"DequantizeLinear", op<dequantize_linear>},
    {"DynamicQuantizeLinear", op<dynamic_quantize_linear>},
    {"MatMulInteger", op<matmul_integer>},
    {"QLinearConv", op<qlinear_conv>},
    {"QLinearMatMul", op<qlinear_matmul>},
    {"QuantizeLinear", op<quantize_linear>},
    {"com.microsoft.DequantizeLinear", op<dequantize_linear>},
    {"com.microsoft.DynamicQuantizeMatMul", op<dynamic_quantize_matmul>},
    {"com.microsoft.MatMulIntegerToFloat", op<matmul_integer_to_float>},
    {"com.microsoft.QGemm", op<qgemm>},
    {"com.microsoft.QuantizeLinear", op<quantize_linear>},
};

}  // namespace

Quantized quantize_dynamically(const Tensor& x, const Axes& axes) {
  const Tensor low = reduce(Reducer::Min, x, axes);
  const Tensor scale = elementwise(DType::Float32, {low, reduce(Reducer::Max, x, axes)}, [](const Exprs& v) {
    const Expr span = max(v[1], 0) - min(v[0], 0);
    return select(span > 0, span / 255, 1);
  });
  const Tensor zero = elementwise(DType::Uint8, {low, scale},
                                  [](const Exprs& v) { return to_integer(DType::Uint8, -min(v[0], 0) / v[1], 0); });
  return {elementwise(DType::Uint8, {x, scale, zero},
                      [](const Exprs& v) { return to_integer(DType::Uint8, v[0] / v[1], v[2]); }),
          scale, zero};
}

Tensor dequantize(const Quantized& x) {
  return elementwise(DType::Float32, {x.values, x.scale, x.zero}, [](const Exprs& v) {
    return (cast(Type::F32, v[0]) - cast(Type::F32, v[2])) * cast(Type::F32, v[1]);
  });
}

Tensor real_input(const Node& node, int position, int scale_position, int zero_position) {
  return elementwise(DType::Float32, typed_input(node, position, Types::Bytes), [&](const Expr& value) {
    return (cast(Type::F32, value) - zero_input(node, zero_position)) * scale_input(node, scale_position);
  });
}

Tensor quantized_result(const Node& node, DType dtype, const Tensor& x, int position) {
  return elementwise(dtype, x, [&](const Expr& value) {
    return to_integer(dtype, value / scale_input(node, position), zero_input(node, position + 1));
  });
}

Tensor real_product(const Node& node, const ProductInputs& at) {
  return scaled_product(node, centred_matrix(node, 0, at.zeros, Side::Rows), matrix_scale(node, at.scales, Side::Rows),
                        at.scales + 1, at.zeros + 1, at.bias);
}

Family quantization_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
