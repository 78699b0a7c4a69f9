#include "onnx/lower/lowering.h"

#include "onnx/lower/known_versions.h"
#include "onnx/lower/node_order.h"

namespace kiln::onnx {
namespace {

std::string qualified(std::string_view domain, std::string_view name, std::string_view overload = {}) {
  return cat(domain, domain.empty() ? "" : ".", name, overload.empty() ? "" : ":", overload);
}

std::optional<int> look_up(const Scope& innermost, std::string_view name) {
  for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
    if (const auto found = scope->names.find(name); found != scope->names.end()) return found->second;
  }
  return std::nullopt;
}

graph::Origin origin_of(const NodeProto& node, const Scope& scope) {
  if (scope.caller == nullptr) return {node.op_type, std::string(name_of(node))};
  return {node.op_type, cat(scope.caller->origin.name, '/', name_of(node))};
}

Call bind_node(const NodeProto& node, const Scope& scope) {
  Call call{.origin = origin_of(node, scope), .output_count = static_cast<int>(node.outputs.size())};
  for (const std::string& name : node.inputs) {
    const std::optional<int> value = name.empty() ? kNoValue : look_up(scope, name);
    if (!value) fail(label_of(call.origin), ": its input \"", name, "\" is no input, initializer or output of a node");
    call.inputs.push_back(*value);
  }
  for (const Attribute& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      call.attributes.push_back({attribute.name, &attribute});
      call.attribute_scopes.push_back(&scope);
      continue;
    }
    if (scope.caller == nullptr) {
      fail(label_of(call.origin), ": attribute \"", attribute.name, "\" is a reference, outside any function");
    }
    if (const int given = scope.caller->find(attribute.reference); given >= 0) {
      call.attributes.push_back({attribute.name, scope.caller->attributes[given].attribute});
      call.attribute_scopes.push_back(scope.caller->attribute_scopes[given]);
    }
  }
  return call;
}

void check_node_count(int64_t count) {
  require(count <= kMaxNodes, "with its functions expanded, the model has more than ", kMaxNodes, " nodes");
}

}  // namespace

int Call::find(std::string_view name) const {
  for (int i = 0; i < std::ssize(attributes); ++i) {
    if (attributes[i].name == name) return i;
  }
  return -1;
}

const GraphProto& Call::subgraph(std::string_view name) const {
  const int found = find(name);
  if (found < 0 || !attributes[found].attribute->graph)
    fail(label_of(origin), ": expected a graph as attribute \"", name, '"');
  return *attributes[found].attribute->graph;
}

std::vector<ValueInfo> true_inputs(const GraphProto& graph) {
  std::unordered_map<std::string_view, int> initializers;
  for (const TensorData& initializer : graph.initializers) initializers.emplace(initializer.name, 0);
  std::vector<ValueInfo> inputs;
  for (const ValueInfo& input : graph.inputs) {
    if (!initializers.contains(input.name)) inputs.push_back(input);
  }
  return inputs;
}

Lowering::Lowering(Code& code) : code_(code) {
  for (const FunctionProto& function : code.model.functions) {
    functions_[qualified(function.domain, function.name, function.overload)] = &function;
  }
  std::map<const GraphProto*, int64_t> sizes;
  if (!functions_.empty()) check_node_count(expanded_size(code.model.graph, sizes, 0));
}

int64_t Lowering::expanded_size(const GraphProto& graph, std::map<const GraphProto*, int64_t>& sizes, int depth) const {
  // lower() refuses what is nested too deep or calls itself.
  const auto [entry, is_new] = sizes.emplace(&graph, 0);
  if (!is_new || depth > kMaxNesting) return entry->second;
  int64_t size = std::ssize(graph.nodes);
  for (const NodeProto& node : graph.nodes) {
    const auto called = functions_.find(qualified(node.domain, node.op_type, node.overload));
    if (called != functions_.end()) size += expanded_size(called->second->body, sizes, depth + 1);
    for (const Attribute& attribute : node.attributes) {
      if (attribute.graph) size += expanded_size(*attribute.graph, sizes, depth + 1);
    }
  }
  return entry->second = std::min<int64_t>(size, kMaxNodes + 1);
}

Values Lowering::lower(const GraphProto& graph, Scope scope, const Values& inputs) {
  require(++depth_ <= kMaxNesting, "subgraphs and function calls are nested more than ", kMaxNesting,
          " deep; a function may be calling itself");
  for (const TensorData& initializer : graph.initializers) scope.names[initializer.name] = new_value(&initializer);
  size_t given = 0;
  for (const ValueInfo& input : graph.inputs) {
    const auto [entry, is_new] = scope.names.emplace(input.name, given < inputs.size() ? inputs[given] : kNoValue);
    const bool is_weight = !is_new && entry->second != kNoValue && code_.values[entry->second].weight != nullptr;
    require(is_new || is_weight, "two inputs are named \"", input.name, '"');
    if (is_new) ++given;
  }
  for (const NodeProto* node : sorted_nodes(graph)) {
    const Values outputs = lower_node(*node, scope);
    if (outputs.size() < node->outputs.size()) {
      fail(label_of(origin_of(*node, scope)), ": expected at most ", outputs.size(), " outputs, got ",
           node->outputs.size());
    }
    for (size_t i = 0; i < node->outputs.size(); ++i) {
      const std::string& name = node->outputs[i];
      if (name.empty() || scope.names.emplace(name, outputs[i]).second) continue;
      fail(label_of(origin_of(*node, scope)), ": its output \"", name, "\" is already defined");
    }
  }
  Values outputs;
  for (const ValueInfo& output : graph.outputs) {
    const std::optional<int> value = look_up(scope, output.name);
    if (!value) fail("output \"", output.name, "\" is no input, initializer or output of a node");
    outputs.push_back(*value);
  }
  --depth_;
  return outputs;
}

Values Lowering::lower_node(const NodeProto& node, const Scope& scope) {
  check_node_count(++node_count_);
  Call call = bind_node(node, scope);
  const std::string name = qualified(node.domain, node.op_type);
  if (const auto found = operators().find(name); found != operators().end()) {
    const Operator& known = found->second;
    call.opset = opset_of(node, scope);
    if (const std::string addition = unknown_addition(node); !addition.empty())
      ++unsupported_[cat(name, " with ", addition)];
    if (known.prepare != nullptr) call.inputs = compute(call, known.prepare, call.inputs, known.prepared_count);
    Values outputs = compute(call, known.define, call.inputs, call.output_count);
    code_.instructions.back().reads_back = known.prepare != nullptr;
    return outputs;
  }
  if (const auto found = functions_.find(qualified(node.domain, node.op_type, node.overload));
      found != functions_.end()) {
    return lower_function(*found->second, std::move(call));
  }
  if (node.domain.empty()) {
    call.opset = opset_of(node, scope);
    if (std::optional<Values> outputs = lower_control_flow(*this, call)) return *outputs;
  }
  if (node.domain == "com.microsoft") {
    if (std::optional<Values> outputs = lower_channels_last(*this, call)) return *outputs;
  }
  if (name == "ai.onnx.preview.FlexAttention") return lower_flex_attention(*this, call);
  ++unsupported_[name];
  return new_values(call.output_count);
}

Values Lowering::lower_function(const FunctionProto& function, Call call) {
  if (call.inputs.size() > function.body.inputs.size()) {
    fail(label_of(call.origin), ": expected at most ", function.body.inputs.size(), " inputs, got ",
         call.inputs.size());
  }
  const Scope of_defaults{.opsets = &function.opsets};
  for (const Attribute& fallback : function.defaults) {
    call.attributes.push_back({fallback.name, &fallback});
    call.attribute_scopes.push_back(&of_defaults);
  }
  return lower(function.body, {.caller = &call, .opsets = &function.opsets}, call.inputs);
}

Values Lowering::lower_subgraph(const Call& call, std::string_view name, const Values& inputs) {
  const GraphProto& graph = call.subgraph(name);
  const size_t taken = true_inputs(graph).size();
  if (taken != inputs.size())
    fail(label_of(call.origin), ": expected ", inputs.size(), " inputs of ", name, ", got ", taken);
  const Scope* outer = call.attribute_scopes[call.find(name)];
  return lower(graph, {.outer = outer, .caller = outer->caller, .opsets = outer->opsets}, inputs);
}

int Lowering::opset_of(const NodeProto& node, const Scope& scope) const {
  for (const Opsets* opsets : {scope.opsets, static_cast<const Opsets*>(&code_.model.opsets)}) {
    const auto found = opsets->find(node.domain);
    if (found == opsets->end()) continue;
    require_known_opset(node.domain, found->second);
    return found->second;
  }
  // ONNX Runtime's optimisers do not always import the domains that they use, each of which has only one version.
  if (!node.domain.empty()) return 1;
  fail(label_of(origin_of(node, scope)), ": the model imports no version of the default operator set");
}

void Lowering::require_supported() const {
  std::vector<std::string> entries;
  for (const auto& [name, count] : unsupported_)
    entries.push_back(count == 1 ? name : cat(name, " (", count, " nodes)"));
  require(entries.empty(), "the model has unsupported operators: ", join(entries, ", "));
}

int Lowering::new_value(const TensorData* weight) {
  code_.values.push_back({.weight = weight});
  return static_cast<int>(code_.values.size()) - 1;
}

Values Lowering::new_values(size_t count) {
  Values values(count);
  for (int& value : values) value = new_value();
  return values;
}

int Lowering::emit(const Call& call, Opcode opcode, Values inputs, Values outputs) {
  code_.instructions.push_back({.opcode = opcode,
                                .inputs = std::move(inputs),
                                .outputs = std::move(outputs),
                                .attributes = call.attributes,
                                .opset = call.opset,
                                .origin = call.origin});
  return position() - 1;
}

Values Lowering::compute(const Call& call, OperatorFn define, Values inputs, int output_count) {
  Values outputs = new_values(output_count);
  code_.instructions[emit(call, Opcode::Compute, std::move(inputs), outputs)].define = define;
  return outputs;
}

}  // namespace kiln::onnx
