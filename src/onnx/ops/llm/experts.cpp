// Mixtures of experts: each token goes through a few of many matrices.
#include "onnx/ops/families.h"
#include "onnx/ops/math/activation.h"
#include "onnx/ops/math/minifloat.h"
#include "onnx/ops/quant/packed_weights.h"
#include "tensor/attention.h"
#include "tensor/routing.h"

namespace kiln::onnx::ops {
namespace {

Tensor grouped_matmul(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats, 2);
  const Tensor stored = input_like(node, 1, x, 3);
  const int depth_axis = flag_attr(node, "transB") ? 2 : 1;
  shaped_like(node, 1, x, replaced(stored.shape(), depth_axis, x.dim(1)));
  const Expr& groups = stored.dim(0);
  const Expr& width = stored.dim(3 - depth_axis);
  const Tensor choices =
      shaped_input(node, 2, Types::Indices, {x.dim(0), typed_input(node, 2, Types::Indices, 2).dim(1)});
  const Tensor bias = node.has_input(3) ? shaped_like(node, 3, x, Shape{groups, width}) : Tensor();
  const Shape shape = joined(choices.shape(), {width});
  if (node.symbols().equal(choices.size(), 0)) return filled(node.graph(), x.dtype(), shape, 0);
  require(node.symbols().decide(groups > 0), "input 1: expected at least one matrix, got none");
  node.check_range(choices, "group indices", 0, groups - 1);
  const Routing routing(choices, groups);
  const auto weight = [&](const Index& at) { return stored(depth_axis == 2 ? at : picked(at, {0, 2, 1})); };
  const Tensor rows = routing.multiply(routing.spread(x), width, weight, bias);
  return node.graph().map(x.dtype(), shape, [&](const Index& at) { return routing.collect(rows, at); });
}

bool is_quantized(const Node& node) { return node.op_type().ends_with("QMoE"); }

/// The matrices of layer 0, 1 or 2 of every expert, as [experts, width, depth].
class Layer {
 public:
  Layer(const Node& node, int number, const Expr& experts, const Expr& depth)
      : node_(node),
        number_(number),
        first_input_(2 + number * (is_quantized(node) ? 3 : 2)),
        format_(enum_attr<Format>(node, "quant_type", {"int", "fp8", "fp4", "nvfp4"})),
        shape_{experts, typed_input(node, first_input_ + (format_ >= Format::Mxfp4 ? 1 : 0), Types::Any, 3).dim(1),
               depth} {}

  Tensor apply(const Routing& routing, const Tensor& rows) const {
    const Tensor bias =
        optional_shaped_input(node_, first_input_ + (is_quantized(node_) ? 2 : 1), Types::Floats, head(shape_, 2));
    return routing.multiply(rows, shape_[1], matrices(), bias);
  }

 private:
  enum class Format : uint8_t { Integers, Float8, Mxfp4, Nvfp4 };

  Tensor matrices() const {
    if (!is_quantized(node_)) return shaped_like(node_, first_input_, node_.input(0), shape_);
    return format_ == Format::Integers ? of_integers() : format_ == Format::Float8 ? of_float8() : of_float4();
  }

  Tensor of_integers() const {
    require(node_.int_attr("weights_prepacked", 0) != 1, "weights that are prepacked for CUDA are not supported");
    const int bits =
        bits_attr(node_, cat("fc", number_ + 1, "_expert_weight_bits"), bits_attr(node_, "expert_weight_bits"));
    const Tensor codes = fields_input(node_, first_input_, shape_, bits);
    const bool has_blocks = node_.input(first_input_ + 1).rank() == 3;
    const Expr block = node_.int_attr("block_size", 0) > 0 ? positive_attr(node_, "block_size") : shape_[2];
    const Shape blocks = has_blocks ? replaced(shape_, 2, ceil_div(shape_[2], block)) : head(shape_, 2);
    const Tensor scales = shaped_input(node_, first_input_ + 1, Types::Floats, blocks);
    const Tensor zeros = node_.has_input(11 + number_) ? fields_input(node_, 11 + number_, blocks, bits) : Tensor();
    return node_.graph().map(DType::Float32, shape_, [&](const Index& at) {
      const Index group = has_blocks ? replaced(at, 2, at[2] / block) : head(at, 2);
      const Expr zero = zeros ? cast(Type::F32, zeros(group)) : 1 << (bits - 1);
      return (cast(Type::F32, codes(at)) - zero) * scales(group);
    });
  }

  Tensor of_float8() const {
    const Tensor codes = codes_input(first_input_, DType::Float8E4M3FN, shape_);
    const int64_t block = positive_attr(node_, "block_size");
    const Tensor scales = shaped_input(node_, first_input_ + 1, Types::Floats,
                                       {shape_[0], ceil_div(shape_[1], block), ceil_div(shape_[2], block)});
    return node_.graph().map(DType::Float32, shape_, [&](const Index& at) {
      return decoded(codes.dtype(), codes(at)) * scales({at[0], at[1] / block, at[2] / block});
    });
  }

  /// Unlike the other formats, this has the width as its last axis.
  Tensor of_float4() const {
    require(number_ < 2, "expected no weights of FC3 in float4, got some");
    const bool is_mx = format_ == Format::Mxfp4;
    const int block = is_mx ? 32 : 16;
    const Shape stored = picked(shape_, {0, 2, 1});
    codes_input(first_input_, DType::Uint8, replaced(stored, 2, ceil_div(stored[2], 2)));
    const Tensor codes = fields_input(node_, first_input_, stored, 4);
    const Tensor scales = codes_input(first_input_ + 1, is_mx ? DType::Float8E8M0 : DType::Float8E4M3FN,
                                      replaced(shape_, 2, ceil_div(shape_[2], block)));
    const Tensor factors = shaped_input(node_, 15 + number_, Types::Floats, {shape_[0]});
    return node_.graph().map(DType::Float32, shape_, [&](const Index& at) {
      const Expr scale = decoded(scales.dtype(), scales(replaced(at, 2, at[2] / block)));
      return decoded(DType::Float4E2M1, cast(Type::U32, codes(picked(at, {0, 2, 1})))) * (scale * factors({at[0]}));
    });
  }

  Tensor codes_input(int position, DType dtype, const Shape& shape) const {
    const Tensor codes = shaped_input(node_, position, Types::Any, shape);
    require(codes.dtype() == dtype, "input ", position, ": expected ", dtype, ", got ", codes.dtype());
    return codes;
  }

  const Node& node_;
  int number_;
  int first_input_;
  Format format_;
  Shape shape_;
};

/// The hidden values of the experts.
Tensor activated(const Node& node, const Routing& routing, const Tensor& rows, const Expr& experts) {
  enum class Function : uint8_t { Relu, Gelu, Silu, Swiglu, Identity };
  const auto function = enum_attr<Function>(node, "activation_type", {"relu", "gelu", "silu", "swiglu", "identity"});
  Tensor gate = Layer(node, 0, experts, rows.dim(2)).apply(routing, rows);
  Tensor linear;
  const int64_t fusion = function == Function::Swiglu ? node.int_attr("swiglu_fusion", 0) : 0;
  require(fusion >= 0 && fusion <= 2, "attribute \"swiglu_fusion\": expected 0, 1 or 2, got ", fusion);
  const bool has_third_layer = node.has_input(is_quantized(node) ? 8 : 6);
  if (fusion > 0) {
    require(!has_third_layer, "expected no weights of FC3 with swiglu_fusion=", fusion, ", got some");
    const Tensor both = gate;
    const Expr half = divide_exactly(node, "the width of FC1", both.dim(2), 2);
    const auto part = [&](int which) {
      return moved(both, replaced(both.shape(), 2, half), [&](const Index& at) {
        return replaced(at, 2, fusion == 1 ? at[2] * 2 + which : at[2] + half * which);
      });
    };
    gate = part(0);
    linear = part(1);
  } else if (has_third_layer || function == Function::Swiglu) {
    linear = broadcast_to(Layer(node, 2, experts, rows.dim(2)).apply(routing, rows), gate.shape());
  }
  return node.graph().map(gate.dtype(), gate.shape(), [&](const Index& at) {
    Expr x = gate(at);
    Expr factor = linear ? linear(at) : 1;
    switch (function) {
      case Function::Relu: return max(x, 0) * factor;
      case Function::Gelu: return find_activation("FastGelu")(x) * factor;
      case Function::Silu: return silu(x) * factor;
      case Function::Identity: return x * factor;
      case Function::Swiglu: break;
    }
    if (const double limit = node.float_attr("swiglu_limit", kInfinity); limit < kInfinity) {
      x = min(x, limit);
      factor = clamp(factor, -limit, limit);
    }
    return x * sigmoid(node.float_attr("activation_alpha", 1) * x) * (factor + node.float_attr("activation_beta", 0));
  });
}

/// [tokens, choices]: how much each chosen expert counts.
Tensor shares(const Node& node, const Tensor& logits, const Tensor& choices) {
  const auto chosen = [&](const Tensor& x) {
    return moved(x, choices.shape(),
                 [&](const Index& at) { return Index{at[0], safe_position(choices(at), x.dim(1))}; });
  };
  const bool normalizes = flag_attr(node, "normalize_routing_weights");
  const DType wide = widened(logits.dtype());
  if (!node.has_input(14)) {
    // ONNX Runtime's QMoE always takes the softmax of the chosen alone.
    return normalizes || is_quantized(node) ? softmax(wide, chosen(logits), {1}) : chosen(softmax(wide, logits, {1}));
  }
  const Tensor given = chosen(shaped_like(node, 14, logits));
  if (!normalizes) return given;
  return elementwise(wide, {given, reduce(Reducer::Sum, given, {1})},
                     [](const Exprs& v) { return select(eq(v[1], 0), 0, v[0] / v[1]); });
}

Tensor mixture_of_experts(const Node& node) {
  require(!flag_attr(node, "use_sparse_mixer"), "use_sparse_mixer=1 is not supported");
  const Tensor input = ranked_input(node, 0, Types::Floats, 2);
  const Tensor x = reshape(input, {product(head(input.shape(), input.rank() - 1)), input.dim(-1)});
  const Expr experts = typed_input(node, 2, Types::Any, 3).dim(0);
  const Tensor logits = shaped_like(node, 1, x, Shape{x.dim(0), experts});
  const int64_t count = positive_attr(node, "k", 1);
  require(node.symbols().decide(count <= experts), "expected k of at most ", node.symbols().hint(experts),
          " experts, got ", count);
  // From the end of the rising order, since ONNX Runtime gives a tie to the later expert.
  const Tensor choices = slice(node.graph().sort(logits, false), 1, experts - count, count);
  const Routing routing(choices, experts);
  const Tensor hidden = activated(node, routing, routing.spread(x), experts);
  const Tensor rows = Layer(node, 1, experts, hidden.dim(2)).apply(routing, hidden);
  if (!node.symbols().equal(rows.dim(2), x.dim(1))) {
    fail("expected FC2 to give rows as wide as those of ", describe(input), ", got ", node.symbols().hint(rows.dim(2)));
  }
  const Tensor weights = shares(node, logits, choices);
  const auto term = [&](const Index& at, const Index& step) {
    return weights({at[0], step[0]}) * routing.collect(rows, {at[0], step[0], at[1]});
  };
  return reshape(node.graph().reduce(Reducer::Sum, x.dtype(), x.shape(), {count}, term), input.shape());
}

constexpr Operator kOperators[] = {
    {"GroupedMatMul", op<grouped_matmul>},
    {"com.microsoft.MoE", op<mixture_of_experts>, "No use_sparse_mixer."},
    {"com.microsoft.QMoE", op<mixture_of_experts>,
     "Integers, float8 in blocks, MXFP4 or NVFP4. No use_sparse_mixer or weights prepacked for CUDA."},
};

}  // namespace

Family expert_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
