// Hyper-connections: a residual stream of several branches.
#include "onnx/ops/families.h"
#include "onnx/ops/nn/normalization.h"

namespace kiln::onnx::ops {
namespace {

/// Input 0 as [..., branches, features].
Tensor branches_input(const Node& node) {
  if (!flag_attr(node, "num_branches")) return ranked_input(node, 0, Types::Floats, 2);
  const Tensor x = ranked_input(node, 0, Types::Floats, 1);
  const int64_t count = positive_attr(node, "num_branches");
  return reshape(
      x, joined(head(x.shape(), x.rank() - 1), {count, divide_exactly(node, "the last axis", x.dim(-1), count)}));
}

/// A gate for each branch or for each of their features, in the shape of `x`.
Tensor gates_input(const Node& node, int position, const Tensor& x) {
  Tensor gates = typed_input(node, position, Types::Floats);
  if (gates.rank() == x.rank() - 1) {
    const Expr each = divide_exactly(node, "the gates", gates.dim(-1), x.dim(-2));
    gates = reshape(gates, joined(head(gates.shape(), x.rank() - 2), {x.dim(-2), each}));
  }
  return broadcast_to(retyped(gates, widened(x.dtype())), x.shape());
}

Tensor branchwise_rms_norm(const Node& node) {
  const Tensor x = branches_input(node);
  Tensor scale = node.has_input(1) ? ranked_input(node, 1, Types::Floats, 1) : filled(node.graph(), x.dtype(), {1}, 1);
  if (node.has_input(1))
    scale = reshape(scale, {divide_exactly(node, "the scales", scale.size(), x.dim(-1)), x.dim(-1)});
  return reshape(rms_normalized(x.dtype(), x, scale, node.float_attr("epsilon", 1e-5F)), node.input(0).shape());
}

Tensor pre_mix(const Node& node) {
  const Tensor x = branches_input(node);
  const Tensor gates = gates_input(node, 1, x);
  return reduce(Reducer::Sum, x.dtype(), x, {x.rank() - 2}, false,
                [&](const Index& at) { return x(at) * gates(at) * node.float_attr("reduction_scale", 1); });
}

Tensor post_mix(const Node& node) {
  Tensor x = branches_input(node);
  const int axis = x.rank() - 2;
  const Tensor block = unsqueeze(shaped_like(node, 1, x, removed(x.shape(), axis)), axis);
  const Tensor gates = gates_input(node, 2, x);
  if (node.has_input(3)) {
    const Tensor mix = shaped_input(node, 3, Types::Floats, replaced(x.shape(), axis + 1, x.dim(axis)));
    x = node.graph().reduce(Reducer::Sum, gates.dtype(), x.shape(), {x.dim(axis)},
                            [&](const Index& at, const Index& step) {
                              const Index source = replaced(at, axis, step[0]);
                              return x(source) * cast(x.type(), mix(replaced(source, axis + 1, at[axis])));
                            });
  }
  return reshape(elementwise(block.dtype(), {x, gates, block}, [](const Exprs& v) { return v[0] + v[1] * v[2]; }),
                 node.input(0).shape());
}

constexpr Operator kOperators[] = {
    {"com.microsoft.BranchwiseRMSNorm", op<branchwise_rms_norm>},
    {"com.microsoft.HyperConnectionPostMix", op<post_mix>},
    {"com.microsoft.HyperConnectionPreMix", op<pre_mix>},
};

}  // namespace

Family hyper_connection_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
