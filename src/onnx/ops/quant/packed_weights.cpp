// Operators over weights that are quantised in blocks and packed several to a byte.
#include "onnx/ops/quant/packed_weights.h"

#include "onnx/ops/families.h"
#include "onnx/ops/math/activation.h"
#include "onnx/ops/math/minifloat.h"
#include "onnx/ops/nn/normalization.h"
#include "onnx/ops/shape/indexing.h"

namespace kiln::onnx::ops {
namespace {

/// `x`, in the shape of input 0, times a matrix whose elements `weight` gives.
Tensor multiply(const Node& node, const Tensor& x, DType dtype, int64_t depth, int64_t width,
                FunctionRef<Expr(const Expr& column, const Expr& step)> weight) {
  const int last = ranked_input(node, 0, Types::Floats, 1).rank() - 1;
  shaped_input(node, 0, Types::Floats, replaced(x.shape(), last, depth));
  return node.graph().contract(
      dtype, replaced(x.shape(), last, width), {depth},
      [&](const Index& at, const Index& step) { return x(replaced(at, last, step[0])); },
      [&](const Index& at, const Index& step) { return cast(x.type(), weight(at[last], step[0])); });
}

/// The weights are the input at `first`, and their scales the next. Only MatMulNBits, in which that is 1, has zero
/// points and groups before the bias.
Tensor projected(const Node& node, const Tensor& x, int first, std::string_view width_name) {
  const bool is_alone = first == 1;
  require(node.int_attr("weight_prepacked", 0) == 0, "weights that are prepacked for CUDA are not supported");
  const int64_t depth = positive_attr(node, "K");
  const int64_t width = positive_attr(node, width_name);
  const int64_t block = positive_attr(node, "block_size");
  const int bits = bits_attr(node);
  divide_exactly(node, "the bits of a block", block * bits, 8);
  const Expr blocks = ceil_div(depth, block);
  const Tensor codes = fields_input(node, first, {width, blocks * block}, bits);
  const Tensor scales = input_as(node, first + 1, Types::Floats, {width, blocks});
  Tensor zeros;
  if (is_alone && node.has_input(3)) {
    zeros = is_float(node.input(3).dtype()) ? input_as(node, 3, Types::Floats, {width, blocks})
                                            : fields_input(node, 3, {width, blocks}, bits);
  }
  const Tensor groups = is_alone && node.has_input(4) ? typed_input(node, 4, Types::Indices, 1) : Tensor();
  if (groups) {
    if (!node.symbols().decide(groups.dim(0) >= depth))
      fail("input 4: expected ", depth, " groups, got ", describe(groups));
    node.check_indices(groups, blocks);
  }
  const Tensor bias = optional_shaped_input(node, is_alone ? 5 : first + 2, Types::Floats, {width});
  const DType dtype = node.input(0).dtype();
  const Tensor sums =
      multiply(node, x, bias ? widened(dtype) : dtype, depth, width, [&](const Expr& column, const Expr& step) {
        const Index group{column, groups ? safe_position(groups({step}), blocks) : step / block};
        const Expr zero = zeros ? cast(Type::F32, zeros(group)) : 1 << (bits - 1);
        return (cast(Type::F32, codes({column, step})) - zero) * cast(Type::F32, scales(group));
      });
  constexpr int kInt8Accuracy = 4;
  node.graph()[sums.id()].allows_bytes =
      node.int_attr("accuracy_level", 0) == kInt8Accuracy && sums.definition().kind == graph::Kind::Contract;
  if (!bias) return sums;
  return elementwise(dtype, {sums, bias}, [&](const Exprs& v) { return v[0] + cast(sums.type(), v[1]); });
}

Tensor matmul_n_bits(const Node& node) { return projected(node, node.input(0), 1, "N"); }

/// Input 0 plus any input 1, normalised by any input 2, and that sum.
Tensors normalized_sum(const Node& node, double epsilon) {
  Tensor sum = ranked_input(node, 0, Types::Floats, 1);
  if (node.has_input(1)) {
    sum = elementwise(sum.dtype(), {sum, broadcast_to(input_like(node, 1, sum), sum.shape())},
                      [](const Exprs& v) { return v[0] + v[1]; });
  } else if (!node.has_input(2)) {
    return {sum, sum};
  }
  const Tensor scale = shaped_like(node, 2, sum, Shape{sum.dim(-1)});
  return {rms_normalized(sum.dtype(), sum, scale, node.float_attr("epsilon", epsilon)), sum};
}

Tensors matmul_n_bits_mlp(const Node& node) {
  choice_attr(node, "activation", {"silu"});
  const Tensors x = normalized_sum(node, 1e-5F);
  return {elementwise(x[0].dtype(), {projected(node, x[0], 3, "N"), projected(node, x[0], 6, "N")},
                      [](const Exprs& v) { return silu(v[0]) * v[1]; }),
          x[1]};
}

Tensors matmul_n_bits_qkv(const Node& node) {
  const Tensors x = normalized_sum(node, 1e-6F);
  return {projected(node, x[0], 3, "Nq"), projected(node, x[0], 6, "Nkv"), projected(node, x[0], 9, "Nkv"), x[1]};
}

/// The values of bitsandbytes' FP4 and NF4 codes.
std::vector<double> code_book(int64_t quant_type) {
  require(quant_type == 0 || quant_type == 1, "attribute \"quant_type\": expected 0 or 1, got ", quant_type);
  if (quant_type == 1) {
    return {-1,
            -0.6961928009986877,
            -0.5250730514526367,
            -0.39491748809814453,
            -0.28444138169288635,
            -0.18477343022823334,
            -0.09105003625154495,
            0,
            0.07958029955625534,
            0.16093020141124725,
            0.24611230194568634,
            0.33791524171829224,
            0.44070982933044434,
            0.5626170039176941,
            0.7229568362236023,
            1};
  }
  std::vector<double> values;
  for (const double sign : {1, -1}) {
    for (const double twelfths : {0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0}) values.push_back(sign * twelfths / 12);
  }
  return values;
}

Tensor matmul_bnb4(const Node& node) {
  const int64_t depth = positive_attr(node, "K");
  const int64_t width = positive_attr(node, "N");
  const int64_t block = positive_attr(node, "block_size");
  const Tensor values = real_table(node.graph(), DType::Float32, code_book(node.int_attr("quant_type")));
  const Tensor codes = fields_input(node, 1, {depth * width}, 4);
  const Tensor scales = input_as(node, 2, Types::Floats, {ceil_div(depth * width, block)});
  const auto weight = [&](const Expr& row, const Expr& column) {
    const Expr position = row * depth + column;
    // The first of a pair is in the high bits.
    const Expr code = cast(Type::Index, codes({position + 1 - position % 2 * 2}));
    return values({code}) * cast(Type::F32, scales({position / block}));
  };
  const DType dtype = node.input(0).dtype();
  if (flag_attr(node, "transB", true)) return multiply(node, node.input(0), dtype, depth, width, weight);
  return multiply(node, node.input(0), dtype, width, depth,
                  [&](const Expr& column, const Expr& step) { return weight(step, column); });
}

Tensor gather_block_quantized(const Node& node) {
  Tensor codes = ranked_input(node, 0, Types::Any, 1);
  if (!is_minifloat(codes.dtype())) typed_input(node, 0, Types::Integers);
  const bool is_packed = codes.dtype() == DType::Uint8;
  const int bits = is_packed ? bits_attr(node) : 0;
  if (is_packed)
    codes = fields_input(node, 0, replaced(codes.shape(), codes.rank() - 1, codes.dim(-1) * (8 / bits)), bits);
  const int axis = resolve_axis(node.int_attr("quantize_axis", 1), codes.rank());
  const Expr block = node.int_attr("block_size", 128) == 0 ? codes.dim(axis) : positive_attr(node, "block_size", 128);
  const Shape blocks = replaced(codes.shape(), axis, ceil_div(codes.dim(axis), block));
  const Tensor scales = broadcast_to(typed_input(node, 2, Types::Floats, codes.rank()), blocks);
  Tensor zeros;
  if (node.has_input(3)) {
    input_like(node, 3, node.input(0));
    zeros = is_packed ? fields_input(node, 3, blocks, bits) : shaped_input(node, 3, Types::Integers, blocks);
  }
  const int gather_axis = resolve_axis(node.int_attr("gather_axis", 0), codes.rank());
  const Tensor indices = typed_input(node, 1, Types::Indices);
  const Expr& rows = codes.dim(gather_axis);
  return node.graph().map(scales.dtype(), gathered_shape(codes, indices, gather_axis), [&](const Index& at) {
    const Index source = gathered_index(codes, indices, gather_axis, at);
    const Index group = replaced(source, axis, source[axis] / block);
    const Expr zero = zeros ? cast(scales.type(), zeros(group)) : is_packed ? 1 << (bits - 1) : 0;
    const Expr value = (cast(scales.type(), decoded(codes.dtype(), codes(source))) - zero) * scales(group);
    // Unlike Gather, this operator defines an index out of range: it gives zeros.
    const Expr row = cast(Type::Index, indices(head(tail(at, gather_axis), indices.rank())));
    return select(row >= -rows && row < rows, value, 0);
  });
}

constexpr Operator kOperators[] = {
    {"com.microsoft.GatherBlockQuantized", op<gather_block_quantized>},
    {"com.microsoft.MatMulBnb4", op<matmul_bnb4>},
    {"com.microsoft.MatMulNBits", op<matmul_n_bits>, "No weight_prepacked."},
    {"com.microsoft.MatMulNBitsMlp", op<matmul_n_bits_mlp>},
    {"com.microsoft.MatMulNBitsQkv", op<matmul_n_bits_qkv>},
};

}  // namespace

int bits_attr(const Node& node, std::string_view name, int fallback) {
  const int64_t bits = node.int_attr(name, fallback);
  require(bits == 2 || bits == 4 || bits == 8, "attribute \"", name, "\": expected 2, 4 or 8, got ", bits);
  return static_cast<int>(bits);
}

Tensor input_as(const Node& node, int position, Types types, const Shape& shape) {
  const Tensor x = typed_input(node, position, types);
  if (!node.symbols().equal(x.size(), product(shape))) {
    fail("input ", position, ": expected the elements of shape ", sizes_now(node.symbols(), shape), ", got ",
         describe(x));
  }
  if (x.definition().kind != Kind::Constant || x.shape() == shape) return reshape(x, shape);
  Shape fixed = shape;
  for (Expr& size : fixed) size = node.symbols().pin(size);
  return node.graph().constant(x.dtype(), fixed, x.definition().data);
}

Tensor fields_input(const Node& node, int position, const Shape& shape, int bits) {
  const int per_byte = 8 / bits;
  const int last = static_cast<int>(shape.size()) - 1;
  const Tensor bytes = input_as(node, position, Types::Bytes, replaced(shape, last, ceil_div(shape[last], per_byte)));
  require(bytes.dtype() == DType::Uint8, "input ", position, ": expected uint8, got ", bytes.dtype());
  if (bits == 8) return bytes;
  const DType dtype = bits == 4 ? DType::Uint4 : DType::Uint2;
  const Shape whole = replaced(shape, last, bytes.dim(last) * per_byte);
  if (bytes.definition().kind == Kind::Constant) return node.graph().constant(dtype, whole, bytes.definition().data);
  return node.graph().map(DType::Uint8, whole, [&](const Index& at) {
    return (bytes(replaced(at, last, at[last] / per_byte)) >> (at[last] % per_byte * bits)) & ((1 << bits) - 1);
  });
}

Family packed_weight_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
