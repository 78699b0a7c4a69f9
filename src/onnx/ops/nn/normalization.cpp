#include "onnx/ops/nn/normalization.h"

#include "onnx/ops/families.h"
#include "onnx/ops/math/activation.h"
#include "onnx/ops/quant/quantization.h"
#include "onnx/ops/shape/indexing.h"

namespace kiln::onnx::ops {
namespace {

/// Statistics over some axes, kept with size 1. Without a mean, the variance is the mean square.
struct Moments {
  Moments(const Tensor& input, const Axes& axes, bool centred) : x(input) {
    if (centred) average = mean(x, axes);
    const DType wide = widened(x.dtype());
    const Tensor squares =
        reduce(Reducer::Sum, wide, x, axes, true, [&](const Index& at) { return deviation(at) * deviation(at); });
    variance = elementwise(wide, squares, [&](const Expr& sum) { return sum / product(picked(x.shape(), axes)); });
  }

  Expr deviation(const Index& at) const { return average ? x(at) - broadcast_at(average, at) : x(at); }

  Tensor inverse_deviation(double epsilon) const {
    return elementwise(variance.dtype(), variance, [&](const Expr& value) { return 1 / sqrt(value + epsilon); });
  }

  Tensor x;
  Tensor average;
  Tensor variance;
};

double epsilon_attr(const Node& node, double fallback = 1e-5F) { return node.float_attr("epsilon", fallback); }

/// `scale` and `bias` broadcast against the value; `bias` may be absent.
Expr affine(const Expr& value, const Tensor& scale, const Tensor& bias, const Index& at) {
  const Expr scaled = value * cast(value.type(), broadcast_at(scale, at));
  return bias ? scaled + cast(value.type(), broadcast_at(bias, at)) : scaled;
}

struct Normalized {
  Tensor y;
  Tensor average;
  Tensor inverse_deviation;
};

Normalized normalize(DType dtype, const Tensor& x, const Axes& axes, bool centred, double epsilon, const Tensor& scale,
                     const Tensor& bias) {
  for (const Tensor& parameter : {scale, bias}) {
    if (parameter && !broadcasts_to(x.graph().symbols, parameter.shape(), x.shape())) {
      fail("expected a scale and a bias that broadcast to ", describe(x), ", got ", describe(parameter));
    }
  }
  const Moments moments(x, axes, centred);
  const Tensor inverse = moments.inverse_deviation(epsilon);
  const Tensor y = x.graph().map(dtype, x.shape(), [&](const Index& at) {
    return affine(moments.deviation(at) * broadcast_at(inverse, at), scale, bias, at);
  });
  return {y, moments.average, inverse};
}

Tensor optional_floats(const Node& node, int position) {
  return node.has_input(position) ? typed_input(node, position, Types::Floats) : Tensor();
}

Normalized normalize_from_axis(const Node& node, bool centred, int typed_like) {
  const Tensor x = typed_input(node, 0, Types::Floats);
  return normalize(node.input(typed_like).dtype(), x, axes_between(axis_attr(node, x.rank(), -1), x.rank()), centred,
                   epsilon_attr(node), typed_input(node, 1, Types::Floats), optional_floats(node, 2));
}

Tensor stashed(const Node& node, const Tensor& statistic) {
  const DType dtype = node.dtype_attr("stash_type", DType::Float32);
  require_type("attribute \"stash_type\"", dtype, Types::Floats);
  return retyped(statistic, dtype);
}

Tensors layer_normalization(const Node& node) {
  const Normalized result = normalize_from_axis(node, true, 0);
  return {result.y, stashed(node, result.average), stashed(node, result.inverse_deviation)};
}

Tensors rms_normalization(const Node& node) {
  const Normalized result = normalize_from_axis(node, false, 1);
  return {result.y, stashed(node, result.inverse_deviation)};
}

/// The layer normalisation of input 0 plus input 1 plus a bias.
Tensors skip_normalization(const Node& node, bool centred) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 1);
  const auto per_feature = [&](int position) {
    return optional_shaped_input(node, position, Types::Floats, {x.dim(-1)});
  };
  const Tensor skip = broadcast_to(input_like(node, 1, x), x.shape());
  const Tensor bias = per_feature(centred ? 4 : 3);
  // The sum is the residual stream where it is an output, and is then stored in the operator's type.
  const Tensor sum = node.graph().map(
      node.wants_output(3) ? x.dtype() : widened(x.dtype()), x.shape(),
      [&](const Index& at) { return bias ? x(at) + skip(at) + cast(x.type(), bias({at.back()})) : x(at) + skip(at); });
  const Normalized result =
      normalize(x.dtype(), sum, {x.rank() - 1}, centred, epsilon_attr(node, 1e-12F),
                shaped_input(node, 2, Types::Floats, {x.dim(-1)}), centred ? per_feature(3) : Tensor());
  const Tensor inverse = retyped(result.inverse_deviation, DType::Float32);
  const Tensor average = centred ? result.average : filled(node.graph(), DType::Float32, inverse.shape(), 0);
  return {result.y, retyped(average, DType::Float32), inverse, sum};
}

Tensors skip_layer_normalization(const Node& node) { return skip_normalization(node, true); }
Tensors skip_rms_normalization(const Node& node) { return skip_normalization(node, false); }

/// The quantised form has the scales of inputs 2 to 6 from input 8 on, then their zero points, and no positions.
Tensors embed_layer_normalization(const Node& node) {
  Graph& graph = node.graph();
  const bool is_quantized = node.op_type().ends_with("QEmbedLayerNormalization");
  const auto weight = [&](int position, const Shape& shape) {
    const Tensor stored = shaped_input(node, position, is_quantized ? Types::Bytes : Types::Floats, shape);
    return is_quantized ? real_input(node, position, position + 6, position + 11) : stored;
  };
  const Tensor tokens = typed_input(node, 0, Types::Indices, 2);
  const Expr width = typed_input(node, 2, Types::Any, 2).dim(1);
  const auto table = [&](int position) {
    return weight(position, {input_like(node, position, node.input(2), 2).dim(0), width});
  };
  const Tensor words = table(2);
  const Tensor places = !is_quantized && node.has_input(8)
                            ? broadcast_to(typed_input(node, 8, Types::Indices), tokens.shape())
                            : graph.map(DType::Int32, {tokens.dim(1)}, [](const Index& at) { return at[0]; });
  Tensors terms{gather(node, words, tokens, 0), gather(node, table(3), places, 0)};
  if (node.has_input(1))
    terms.push_back(gather(node, table(4), shaped_input(node, 1, Types::Indices, tokens.shape()), 0));
  const Tensor sum = elementwise(widened(words.dtype()), terms,
                                 [](const Exprs& v) { return v.size() == 2 ? v[0] + v[1] : v[0] + v[1] + v[2]; });
  const Normalized result =
      normalize(words.dtype(), sum, {2}, true, epsilon_attr(node, 1e-12F), weight(5, {width}), weight(6, {width}));
  const Tensor mask = optional_shaped_input(node, 7, Types::Indices, tokens.shape());
  const Tensor lengths =
      mask ? reduce(Reducer::Sum, DType::Int32, mask, {1}, false, [&](const Index& at) { return eq(mask(at), 1); })
           : filled(graph, DType::Int32, {tokens.dim(0)}, 0);
  return {result.y, lengths, retyped(sum, words.dtype())};
}

/// A parameter with one value for each channel, shaped to broadcast against `x`.
Tensor per_channel(const Node& node, int position, const Tensor& x) {
  const Tensor values = shaped_input(node, position, Types::Floats, {x.dim(1)});
  return reshape(values, joined(values.shape(), Shape(x.rank() - 2, Expr(1))));
}

Tensors train_batch_normalization(const Node& node, const Tensor& x) {
  require(flag_attr(node, "spatial", true) || x.rank() == 2, "attribute \"spatial\": expected 1 in training, got 0");
  Axes axes = axes_between(1, x.rank());
  axes[0] = 0;
  const Moments moments(x, axes, true);
  const Tensor inverse = moments.inverse_deviation(epsilon_attr(node));
  const Tensor scale = per_channel(node, 1, x);
  const Tensor bias = per_channel(node, 2, x);
  const Tensor y = node.graph().map(x.dtype(), x.shape(), [&](const Index& at) {
    return affine(moments.deviation(at) * broadcast_at(inverse, at), scale, bias, at);
  });
  const double momentum = node.float_attr("momentum", 0.9F);
  const auto running = [&](int position, const Tensor& current) {
    const Tensor before = shaped_input(node, position, Types::Floats, {x.dim(1)});
    return elementwise(before.dtype(), {before, reshape(current, before.shape())},
                       [&](const Exprs& v) { return v[0] * momentum + cast(before.type(), v[1]) * (1 - momentum); });
  };
  const auto saved = [&](const Tensor& statistic) { return retyped(reshape(statistic, {x.dim(1)}), x.dtype()); };
  return {y, running(3, moments.average), running(4, moments.variance), saved(moments.average), saved(inverse)};
}

/// Where no attribute tells the mode, the outputs that the node lists do, used or not.
bool is_training(const Node& node) {
  if (node.opset() >= 14) return flag_attr(node, "training_mode");
  return !flag_attr(node, "is_test", node.output_count() == 1);
}

Tensors batch_normalization(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 1);
  if (is_training(node)) return train_batch_normalization(node, ranked_input(node, 0, Types::Floats, 2));
  // With spatial=0, each feature of a sample has parameters of its own.
  const int rank = x.rank() == 1 ? 0 : flag_attr(node, "spatial", true) || node.input(1).rank() == 1 ? 1 : x.rank() - 1;
  const Shape shape = x.rank() == 1 ? Shape{1} : head(tail(x.shape(), 1), rank);
  const auto parameter = [&](int position, const Index& at) {
    return cast(x.type(), shaped_input(node, position, Types::Floats, shape)(at));
  };
  // One factor and one offset for each channel, which fold into constants and then into a convolution's weights.
  const DType wide = widened(x.dtype());
  const Tensor factor = node.graph().map(
      wide, shape, [&](const Index& at) { return parameter(1, at) / sqrt(parameter(4, at) + epsilon_attr(node)); });
  const Tensor offset =
      node.graph().map(wide, shape, [&](const Index& at) { return parameter(2, at) - parameter(3, at) * factor(at); });
  return {node.graph().map(x.dtype(), x.shape(), [&](const Index& at) {
    const Index channel = x.rank() == 1 ? Index{0} : head(tail(at, 1), rank);
    return x(at) * factor(channel) + offset(channel);
  })};
}

Tensor instance_normalization(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 2);
  return normalize(x.dtype(), x, axes_between(2, x.rank()), true, epsilon_attr(node), per_channel(node, 1, x),
                   per_channel(node, 2, x))
      .y;
}

/// Inputs 1 and 2 are the scale and the bias, for each channel or for each group.
Tensor normalize_groups(const Node& node, const Tensor& x, int channel_axis, int64_t groups, bool per_group,
                        bool then_silu) {
  const Expr group_size = divide_exactly(node, "the channel count", x.dim(channel_axis), groups);
  const Tensor grouped = reshape(x, inserted(replaced(x.shape(), channel_axis, group_size), channel_axis, groups));
  Axes axes = axes_between(1, grouped.rank());
  axes.erase(axes.begin() + channel_axis - 1);
  const Moments moments(grouped, axes, true);
  const Tensor inverse = moments.inverse_deviation(epsilon_attr(node));
  const Shape parameter_shape{per_group ? groups : x.dim(channel_axis)};
  const Tensor scale = shaped_input(node, 1, Types::Floats, parameter_shape);
  const Tensor bias = shaped_input(node, 2, Types::Floats, parameter_shape);
  return node.graph().map(node.input(0).dtype(), x.shape(), [&](const Index& at) {
    const Expr group = at[channel_axis] / group_size;
    const Index statistic = replaced(replaced(Index(grouped.rank(), Expr(0)), 0, at[0]), channel_axis, group);
    const Expr y = affine((x(at) - moments.average(statistic)) * inverse(statistic), scale, bias,
                          {per_group ? group : at[channel_axis]});
    return then_silu ? y * sigmoid(y) : y;
  });
}

Tensor group_normalization(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 2);
  const int64_t groups = positive_attr(node, "num_groups");
  return normalize_groups(node, x, 1, groups, node.opset() < 21 && node.input(1).size().is(groups), false);
}

int channel_axis_attr(const Node& node) { return flag_attr(node, "channels_last", true) ? 3 : 1; }

Tensor fused_group_norm(const Node& node, const Tensor& x) {
  const int64_t activation = node.int_attr("activation");
  require(activation == 0 || activation == 1, "attribute \"activation\": expected 0 or 1, got ", activation);
  return normalize_groups(node, x, channel_axis_attr(node), positive_attr(node, "groups"), false, activation == 1);
}

Tensor group_norm(const Node& node) { return fused_group_norm(node, typed_input(node, 0, Types::Floats, 4)); }

Tensors skip_group_norm(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats, 4);
  const int channel_axis = channel_axis_attr(node);
  Tensor skip = input_like(node, 3, x);
  if (skip.rank() == 2) skip = reshape(skip, replaced({skip.dim(0), 1, 1, 1}, channel_axis, skip.dim(1)));
  skip = broadcast_to(skip, x.shape());
  const Tensor bias = optional_shaped_input(node, 4, Types::Floats, {x.dim(channel_axis)});
  const Tensor sum = node.graph().map(x.dtype(), x.shape(), [&](const Index& at) {
    return bias ? x(at) + skip(at) + cast(x.type(), bias({at[channel_axis]})) : x(at) + skip(at);
  });
  return {fused_group_norm(node, sum), sum};
}

/// Before opset 9 it has the flags across_channels and normalize_variance in place of axes.
Tensor mean_variance_normalization(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats);
  const Ints usual = strict_flag_attr(node, "across_channels") ? Ints{0, 1, 2, 3} : Ints{0, 2, 3};
  const Axes axes = resolve_axes(node.ints_attr("axes", usual), x.rank());
  const Moments moments(x, axes.empty() ? axes_between(0, x.rank()) : axes, true);
  return node.graph().map(x.dtype(), x.shape(), [&](const Index& at) {
    if (!strict_flag_attr(node, "normalize_variance", true)) return moments.deviation(at);
    return moments.deviation(at) / (sqrt(broadcast_at(moments.variance, at)) + epsilon_attr(node, 1e-9F));
  });
}

/// Each run of as many elements as there are scales is normalised apart.
Tensor gated_rms_norm(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 1);
  const Tensor scale = input_like(node, 1, x, 1);
  const Shape runs = joined(head(x.shape(), x.rank() - 1),
                            {divide_exactly(node, "the last axis", x.dim(-1), scale.dim(0)), scale.dim(0)});
  const Moments moments(reshape(x, runs), {x.rank()}, false);
  const bool is_sigmoid = choice_attr(node, "activation", {"silu", "swish", "sigmoid"}) == 2;
  const Tensors operands{moments.x, moments.inverse_deviation(epsilon_attr(node)), scale,
                         reshape(shaped_like(node, 2, x), runs)};
  const auto gated = [&](const Exprs& v) { return v[0] * v[1] * v[2] * (is_sigmoid ? sigmoid(v[3]) : silu(v[3])); };
  return reshape(elementwise(x.dtype(), operands, gated), x.shape());
}

Tensor lp_normalization(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats);
  const int64_t p = node.int_attr("p", 2);
  require(p == 1 || p == 2, "attribute \"p\": expected 1 or 2, got ", p);
  const Tensor sums = reduce(Reducer::Sum, widened(x.dtype()), x, {axis_attr(node, x.rank(), -1)}, true,
                             [&](const Index& at) { return p == 1 ? abs(x(at)) : x(at) * x(at); });
  return elementwise(x.dtype(), {x, sums},
                     [&](const Exprs& v) { return select(eq(v[1], 0), 0, v[0] / (p == 1 ? v[1] : sqrt(v[1]))); });
}

Tensor local_response_normalization(const Node& node) {
  const Tensor x = ranked_input(node, 0, Types::Floats, 2);
  const int64_t size = positive_attr(node, "size");
  const auto square = [&](const Index& at, const Index& step) {
    const Index neighbour = replaced(at, 1, at[1] + step[0] - (size - 1) / 2);
    const Expr value = select(is_inside(neighbour[1], x.dim(1)), x(neighbour), 0);
    return value * value;
  };
  const Tensor sums = node.graph().reduce(Reducer::Sum, widened(x.dtype()), x.shape(), {size}, square);
  const double factor = node.float_attr("alpha", 1e-4F) / static_cast<double>(size);
  return elementwise(x.dtype(), {x, sums}, [&](const Exprs& v) {
    return v[0] * pow(node.float_attr("bias", 1) + factor * v[1], -node.float_attr("beta", 0.75));
  });
}

constexpr Operator kOperators[] = {
    {"BatchNormalization", op<batch_normalization>},
    {"GroupNormalization", op<group_normalization>},
    {"InstanceNormalization", op<instance_normalization>},
    {"LRN", op<local_response_normalization>},
    {"LayerNormalization", op<layer_normalization>},
    {"LpNormalization", op<lp_normalization>},
    {"MeanVarianceNormalization", op<mean_variance_normalization>},
    {"RMSNormalization", op<rms_normalization>},
    {"SimplifiedLayerNormalization", op<rms_normalization>},
    {"com.microsoft.EmbedLayerNormalization", op<embed_layer_normalization>},
    {"com.microsoft.GatedRMSNorm", op<gated_rms_norm>},
    {"com.microsoft.GroupNorm", op<group_norm>},
    {"com.microsoft.QEmbedLayerNormalization", op<embed_layer_normalization>},
    {"com.microsoft.SkipGroupNorm", op<skip_group_norm>},
    {"com.microsoft.SkipLayerNormalization", op<skip_layer_normalization>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", op<skip_rms_normalization>},
};

}  // namespace

Tensor rms_normalized(DType dtype, const Tensor& x, const Tensor& scale, double epsilon) {
  return normalize(dtype, x, {x.rank() - 1}, false, epsilon, scale, {}).y;
}

Family normalization_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
