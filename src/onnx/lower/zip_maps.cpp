#include "onnx/lower/zip_maps.h"

#include <unordered_map>

#include "base/text.h"

namespace kiln::onnx {
namespace {

std::vector<std::string> labels_of(const NodeProto& zip_map) {
  std::vector<std::string> labels;
  for (const Attribute& attribute : zip_map.attributes) {
    if (attribute.name == "classlabels_strings") return attribute.strings;
    if (attribute.name != "classlabels_int64s") continue;
    for (const int64_t label : attribute.ints) labels.push_back(cat(label));
  }
  return labels;
}

}  // namespace

void declare_zip_maps(const GraphProto& graph, std::vector<ValueInfo>& outputs) {
  // ONNX has a graph's nodes in order.
  std::unordered_map<std::string_view, const NodeProto*> makers;
  for (const NodeProto& node : graph.nodes) {
    if (node.inputs.size() != 1 || node.outputs.size() != 1) continue;
    if (node.op_type == "ZipMap") makers[node.outputs[0]] = &node;
    if (node.op_type == "Identity" && makers.contains(node.inputs[0])) makers[node.outputs[0]] = makers[node.inputs[0]];
  }
  for (ValueInfo& output : outputs) {
    const auto maker = makers.find(output.name);
    if (maker == makers.end()) continue;
    output.kind = ValueKind::Tensor;
    output.dtype = DType::Float32;
    output.keys = labels_of(*maker->second);
    output.shape = {Dimension{}, Dimension{.size = std::ssize(output.keys)}};
  }
}

}  // namespace kiln::onnx
