// The depthwise convolution of state-space and linear-attention models, which carries its last inputs between runs.
#include "onnx/ops/families.h"
#include "onnx/ops/llm/sequences.h"
#include "onnx/ops/math/activation.h"

namespace kiln::onnx::ops {
namespace {

/// For an index of the result, `channel` gives its filter, and `history` the input so far after the first that it
/// reads.
Tensor filtered(const Node& node, const Tensor& x, const Expr& channels, FunctionRef<Expr(const Index&)> channel,
                int bias_position, FunctionRef<Expr(const Index& at, const Expr& later)> history) {
  const Expr taps = node.input(1).dim(2);
  const Tensor weights = shaped_like(node, 1, x, Shape{channels, 1, taps});
  const Tensor bias = node.has_input(bias_position) ? shaped_like(node, bias_position, x, Shape{channels}) : Tensor();
  const Tensor sums =
      node.graph().reduce(Reducer::Sum, widened(x.dtype()), x.shape(), {taps}, [&](const Index& at, const Index& step) {
        return history(at, step[0] * positive_attr(node, "dilation", 1)) * weights({channel(at), 0, step[0]});
      });
  const bool activates = choice_attr(node, "activation", {"none", "silu", "swish"}) > 0;
  return node.graph().map(x.dtype(), x.shape(), [&](const Index& at) {
    const Expr sum = bias ? sums(at) + bias({channel(at)}) : sums(at);
    return activates ? silu(sum) : sum;
  });
}

/// The length of the state.
Expr reach(const Node& node, const Tensor& x) {
  const Expr taps = input_like(node, 1, x, 3).dim(2);
  require(node.symbols().decide(taps > 0), "input 1: expected a filter of at least one tap, got none");
  return (taps - 1) * positive_attr(node, "dilation", 1);
}

/// The sequence axis is 2, or with `channels_last` it is 1 and any number of channel axes follow.
Tensors causal_convolution(const Node& node) {
  require(node.int_attr("ndim", 1) == 1, "attribute \"ndim\": expected 1, got ", node.int_attr("ndim", 1));
  Symbols& symbols = node.symbols();
  const int axis = flag_attr(node, "channels_last") ? 1 : 2;
  const Tensor x = axis == 1 ? ranked_input(node, 0, Types::Floats, 3) : typed_input(node, 0, Types::Floats, 3);
  const Shape channels = tail(removed(x.shape(), axis), 1);
  const Expr kept = reach(node, x);
  const Shape state = replaced(x.shape(), axis, kept);
  const int64_t window = node.int_attr("state_window", 0) == 0 ? 0 : positive_attr(node, "state_window");
  Tensor past = node.has_input(3) ? shaped_like(node, 3, x, window > 0 ? inserted(state, 0, window) : state) : Tensor();
  if (past && window > 0) past = take(past, 0, window - 1);

  const Expr& length = x.dim(axis);
  const auto history = [&](const Index& at, const Expr& position) {
    const Expr old = past && !symbols.equal(kept, 0) ? past(replaced(at, axis, position)) : cast(x.type(), 0);
    return symbols.equal(length, 0) ? old : select(position < kept, old, x(replaced(at, axis, position - kept)));
  };
  const auto channel = [&](const Index& at) { return flatten_index(tail(removed(at, axis), 1), channels); };
  const Tensor y = filtered(node, x, product(channels), channel, 2,
                            [&](const Index& at, const Expr& later) { return history(at, at[axis] + later); });
  if (window == 0)
    return {y, node.graph().map(x.dtype(), state, [&](const Index& at) { return history(at, length + at[axis]); })};
  return {y, node.graph().map(x.dtype(), inserted(state, 0, window), [&](const Index& at) {
            const Expr taken = length - window + at[0] + 1;
            return select(taken > 0, history(tail(at, 1), taken + at[axis + 1]), 0);
          })};
}

Tensors packed_causal_convolution(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats, 2);
  const Sequences sequences = Sequences::from_offsets(node, 2, x.dim(0));
  const Expr kept = reach(node, x);
  const Tensor past = shaped_like(node, 4, x, Shape{sequences.count(), x.dim(1), kept});
  const auto history = [&](const Expr& sequence, const Expr& channel, const Expr& position) {
    return select(position < kept, past({sequence, channel, position}),
                  x({sequences.token(sequence, position - kept), channel}));
  };
  const auto window = [&](const Index& at, const Expr& later) {
    return history(sequences.owner(at[0]), at[1], sequences.place(at[0]) + later);
  };
  return {filtered(
              node, x, x.dim(1), [](const Index& at) { return at[1]; }, 3, window),
          node.graph().map(x.dtype(), past.shape(),
                           [&](const Index& at) { return history(at[0], at[1], sequences.length(at[0]) + at[2]); }),
          sequences.captured(5, x.dtype(), {x.dim(1)},
                             [&](const Index& at) { return history(at[0], at[2], kept + at[1]); })};
}

constexpr Operator kOperators[] = {
    {"CausalConvWithState", op<causal_convolution>},
    {"com.microsoft.CausalConvWithState", op<causal_convolution>, "One spatial axis."},
    {"com.microsoft.VarlenCausalConvWithState", op<packed_causal_convolution>},
};

}  // namespace

Family causal_convolution_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
