// FlexAttention: attention in three steps, with the model's own graphs between them.
#include "onnx/lower/lowering.h"
#include "onnx/ops/llm/heads.h"
#include "tensor/attention.h"

namespace kiln::onnx {
namespace ops {
namespace {

Outputs scores(const Node& node) {
  const Tensor query = typed_input(node, 0, Types::Floats, 4);
  const double scale = score_scale(node, query);
  const Attention whole = attention(query, input_like(node, 1, query, 4), input_like(node, 2, query, 4),
                                    [&](const Index&, const Expr& product) { return product * scale; });
  return retyped(whole.logits, node.dtype_attr("softmax_precision", widened(query.dtype())));
}

/// (modified, original) → the modified tensor, which must have kept its type and shape
Outputs checked(const Node& node) { return shaped_like(node, 0, node.input(1)); }

Outputs probabilities(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats);
  return softmax(x.dtype(), x, {3});
}

Outputs mix(const Node& node) { return weighted_values(node.input(1).dtype(), node.input(0), node.input(1)); }

}  // namespace
}  // namespace ops

Values lower_flex_attention(Lowering& lowering, const Call& call) {
  if (call.inputs.size() != 3) fail(label_of(call.origin), ": expected 3 inputs, got ", call.inputs.size());
  const auto modified = [&](std::string_view name, const Values& original) {
    if (call.find(name) < 0) return original;
    const Values results = lowering.lower_subgraph(call, name, original);
    if (results.size() != 1) fail(label_of(call.origin), ": expected one output of ", name, ", got ", results.size());
    return lowering.compute(call, ops::checked, {results[0], original[0]}, 1);
  };
  const Values logits = modified("score_mod", lowering.compute(call, ops::scores, call.inputs, 1));
  const Values weights = modified("prob_mod", lowering.compute(call, ops::probabilities, logits, 1));
  return lowering.compute(call, ops::mix, {weights[0], call.inputs[2]}, 1);
}

}  // namespace kiln::onnx
