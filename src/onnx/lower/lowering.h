#pragma once

#include <unordered_map>

#include "onnx/lower/code.h"

namespace kiln::onnx {

using Values = std::vector<int>;

struct Scope;

/// A node in the place where it is lowered: a function's nodes are lowered anew for each call.
struct Call {
  graph::Origin origin;
  int opset = 0;
  Values inputs;
  int output_count = 0;
  /// With references to a caller's attributes resolved.
  std::vector<NamedAttribute> attributes;
  /// Where each attribute was written, which is where a subgraph looks up its outer names.
  std::vector<const Scope*> attribute_scopes;

  /// The position among `attributes`, or -1.
  int find(std::string_view name) const;
  const GraphProto& subgraph(std::string_view name) const;
};

/// The names of one graph.
struct Scope {
  const Scope* outer = nullptr;
  /// Of the function that the graph lies in, if any.
  const Call* caller = nullptr;
  const Opsets* opsets = nullptr;
  std::unordered_map<std::string_view, int> names;
};

/// Appends a model's graphs to a flat list of instructions.
class Lowering {
 public:
  explicit Lowering(Code& code);

  /// Gives the graph's outputs. `inputs` are for those of its inputs that are no initializers.
  Values lower(const GraphProto& graph, Scope scope, const Values& inputs);
  Values lower_subgraph(const Call& call, std::string_view name, const Values& inputs);
  /// Refuses the model if lower() has met operators that it does not know.
  void require_supported() const;

  int new_value(const TensorData* weight = nullptr);
  Values new_values(size_t count);
  int position() const { return static_cast<int>(code_.instructions.size()); }
  /// Gives the instruction's position.
  int emit(const Call& call, Opcode opcode, Values inputs, Values outputs = {});
  Values compute(const Call& call, OperatorFn define, Values inputs, int output_count);
  Code& code() { return code_; }

 private:
  /// How many nodes lower() would meet, up to just past the limit. `sizes` has the graphs that are known.
  int64_t expanded_size(const GraphProto& graph, std::map<const GraphProto*, int64_t>& sizes, int depth) const;
  Values lower_node(const NodeProto& node, const Scope& scope);
  Values lower_function(const FunctionProto& function, Call call);
  int opset_of(const NodeProto& node, const Scope& scope) const;

  Code& code_;
  std::map<std::string, const FunctionProto*> functions_;
  std::map<std::string, int> unsupported_;  // how many nodes of each
  int depth_ = 0;
  int node_count_ = 0;
};

/// The inputs that are no initializers.
std::vector<ValueInfo> true_inputs(const GraphProto& graph);

/// The outputs, if the node is an If, a Loop, a Scan or a SequenceMap.
std::optional<Values> lower_control_flow(Lowering& lowering, const Call& call);
/// The outputs, if the node is com.microsoft's QLinearConv or NhwcMaxPool.
std::optional<Values> lower_channels_last(Lowering& lowering, Call call);
Values lower_flex_attention(Lowering& lowering, const Call& call);

}  // namespace kiln::onnx
