#include "onnx/lower/node_order.h"

#include <unordered_map>

#include "onnx/lower/code.h"

namespace kiln::onnx {
namespace {

using Names = std::vector<std::string_view>;
using Producers = std::unordered_map<std::string_view, int>;

constexpr int kNoNode = -1;

Producers producers_in(const GraphProto& graph) {
  Producers producers;
  for (const ValueInfo& input : graph.inputs) producers.emplace(input.name, kNoNode);
  for (const TensorData& initializer : graph.initializers) producers.emplace(initializer.name, kNoNode);
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    for (const std::string& output : graph.nodes[i].outputs) producers.emplace(output, i);
  }
  producers[""] = kNoNode;
  return producers;
}

void append_names_read(const NodeProto& node, Names& names) {
  names.insert(names.end(), node.inputs.begin(), node.inputs.end());
  for (const Attribute& attribute : node.attributes) {
    if (!attribute.graph) continue;
    Names inner;
    for (const NodeProto& child : attribute.graph->nodes) append_names_read(child, inner);
    for (const ValueInfo& output : attribute.graph->outputs) inner.push_back(output.name);
    const Producers local = producers_in(*attribute.graph);
    for (const std::string_view name : inner) {
      if (!local.contains(name)) names.push_back(name);
    }
  }
}

}  // namespace

std::string_view name_of(const NodeProto& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

std::vector<std::string_view> names_read_by(const NodeProto& node) {
  Names names;
  append_names_read(node, names);
  return names;
}

std::vector<const NodeProto*> sorted_nodes(const GraphProto& graph) {
  enum class Mark : uint8_t { New, Open, Done };
  const Producers producers = producers_in(graph);
  std::vector<Mark> marks(graph.nodes.size(), Mark::New);
  std::vector<const NodeProto*> order;
  std::vector<int> stack;
  for (int i = static_cast<int>(graph.nodes.size()) - 1; i >= 0; --i) stack.push_back(i);
  Names names;
  while (!stack.empty()) {
    const int top = stack.back();
    const NodeProto& node = graph.nodes[top];
    if (marks[top] != Mark::New) {
      if (marks[top] == Mark::Open) order.push_back(&node);
      marks[top] = Mark::Done;
      stack.pop_back();
      continue;
    }
    marks[top] = Mark::Open;
    names.clear();
    append_names_read(node, names);
    for (const std::string_view name : names) {
      const auto producer = producers.find(name);
      if (producer == producers.end() || producer->second == kNoNode) continue;
      if (marks[producer->second] == Mark::Open) {
        fail(label_of({node.op_type, std::string(name_of(node))}), ": lies on a cycle, through its input \"", name,
             '"');
      }
      if (marks[producer->second] == Mark::New) stack.push_back(producer->second);
    }
  }
  return order;
}

}  // namespace kiln::onnx
