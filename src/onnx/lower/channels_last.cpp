// ONNX Runtime's optimiser turns quantised convolutions and pools into operators of its own that take channels last.
#include "onnx/lower/lowering.h"
#include "onnx/ops/nn/window.h"

namespace kiln::onnx {
namespace {

constexpr int kStandardOpset = 21;

Outputs to_channels_first(const Node& node) {
  return ops::channels_first(ops::ranked_input(node, 0, ops::Types::Bytes, 3));
}

Outputs to_channels_last(const Node& node) { return ops::channels_last(node.input(0)); }

}  // namespace

std::optional<Values> lower_channels_last(Lowering& lowering, Call call) {
  const bool is_pool = call.origin.op_type == "NhwcMaxPool";
  if ((!is_pool && call.origin.op_type != "QLinearConv") || call.inputs.empty()) return std::nullopt;
  const int flag = call.find("channels_last");
  const bool is_last = is_pool || (flag >= 0 && call.attributes[flag].attribute->ints != Ints{0});
  call.opset = kStandardOpset;
  if (is_last) call.inputs[0] = lowering.compute(call, to_channels_first, {call.inputs[0]}, 1)[0];
  const Values y = lowering.compute(call, operators().at(is_pool ? "MaxPool" : "QLinearConv").define, call.inputs, 1);
  return is_last ? lowering.compute(call, to_channels_last, y, 1) : y;
}

}  // namespace kiln::onnx
