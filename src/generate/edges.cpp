#include "generate/edges.h"

#include <algorithm>

#include "base/error.h"
#include "onnx/ops/registry.h"
#include "runtime/decoder/interface.h"
#include "runtime/signature.h"

namespace kiln::generate {
namespace {

onnx::NodeProto& add_node(onnx::GraphProto& graph, const char* op_type, std::vector<std::string> inputs,
                          std::vector<std::string> outputs) {
  return graph.nodes.emplace_back(onnx::NodeProto{.domain = std::string(onnx::kOwnDomain),
                                                  .op_type = op_type,
                                                  .inputs = std::move(inputs),
                                                  .outputs = std::move(outputs)});
}

void keep_last_rows(onnx::GraphProto& graph) {
  const auto logits = std::ranges::find(graph.outputs, "logits", &onnx::ValueInfo::name);
  require(logits != graph.outputs.end(), "expected a decoder with the output \"logits\", got ",
          runtime::quoted_names(runtime::declared(graph.outputs)));
  std::swap(*logits, graph.outputs.front());
  graph.outputs.front().name = "last logits";
  graph.inputs.push_back({.name = std::string(runtime::kRowsInput),
                          .kind = onnx::ValueKind::Tensor,
                          .dtype = DType::Int64,
                          .shape = std::vector<onnx::Dimension>()});
  add_node(graph, "LastRows", {"logits", graph.inputs.back().name}, {graph.outputs.front().name});
}

/// Makes a declared cache its codes, and adds its scales to the list. Gives the names of both.
std::vector<std::string> declare_bytes(std::vector<onnx::ValueInfo>& values, size_t position) {
  onnx::ValueInfo scales = values[position];
  scales.name += " scales";
  scales.dtype = DType::Float32;
  if (scales.shape && !scales.shape->empty()) scales.shape->back() = {.size = 1};
  values.push_back(scales);
  values[position].dtype = DType::Int8;
  return {values[position].name += " codes", scales.name};
}

void keep_caches_in_bytes(onnx::GraphProto& graph) {
  const std::vector<ValueInfo> outputs = runtime::declared(graph.outputs);
  for (size_t i = graph.inputs.size(); i-- > 0;) {
    const onnx::ValueInfo past = graph.inputs[i];
    const int present = runtime::present_of(past.name, outputs);
    const bool grows = past.shape && past.shape->size() == 4 && (*past.shape)[2].size < 0;
    if (present < 0 || !grows || !past.dtype || !is_float(*past.dtype)) continue;
    add_node(graph, "FromByteCache", declare_bytes(graph.inputs, i), {past.name})
        .attributes.push_back(
            {.name = "to", .type = onnx::Attribute::Type::Int, .ints = {static_cast<int64_t>(*past.dtype)}});
    add_node(graph, "ToByteCache", {outputs[present].name}, declare_bytes(graph.outputs, present));
  }
}

}  // namespace

api::ModelReader with_edges(api::ModelReader read, const SessionOptions& options, KvCache kv_cache) {
  require(options.state.empty() && options.images.empty(), "a decoder takes neither state nor images");
  return [read = std::move(read), kv_cache] {
    onnx::ModelProto model = read();
    if (kv_cache == KvCache::Int8) keep_caches_in_bytes(model.graph);
    keep_last_rows(model.graph);
    return model;
  };
}

}  // namespace kiln::generate
