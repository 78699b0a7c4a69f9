// Compares Kiln with another runtime. That knows values only by their names in the file, so each step of the bisection
// loads the model anew with other outputs.
#include <algorithm>
#include <unordered_map>

#include "api/guard.h"
#include "api/native/load_file.h"
#include "checks/comparison.h"
#include "kiln/exports.h"
#include "onnx/lower/node_order.h"

namespace kiln {
namespace {

using Names = std::vector<std::string>;

/// The factor by which a sound node may enlarge the relative error of its inputs.
constexpr double kMostGrowth = 8;

/// Of a model's main graph: the nodes that depend on its inputs, in an order in which they can run.
class Outline {
 public:
  struct Node {
    std::string op_type;
    std::string name;
    Names results;
  };

  Outline() = default;
  explicit Outline(const onnx::GraphProto& graph) {
    for (const onnx::ValueInfo& input : graph.inputs) last_uses_[input.name] = 0;
    for (const onnx::TensorData& weight : graph.initializers) last_uses_.erase(weight.name);
    std::map<std::string, std::string> matrices;
    for (const onnx::NodeProto* node : onnx::sorted_nodes(graph)) {
      if (node->op_type == "ZipMap" && !node->inputs.empty() && !node->outputs.empty()) {
        matrices[node->outputs[0]] = node->inputs[0];
      } else {
        add(*node);
      }
    }
    for (const onnx::ValueInfo& output : graph.outputs) {
      const bool is_zipped = matrices.contains(output.name);
      if (!is_zipped && (output.optional || output.kind == onnx::ValueKind::Sequence)) continue;
      last_uses_[outputs.emplace_back(is_zipped ? matrices[output.name] : output.name)] = nodes.size();
    }
  }

  /// The results so far that are still needed after a node.
  Names alive_after(size_t position) const {
    Names alive;
    for (const Node& node : std::span(nodes).first(position + 1)) {
      std::ranges::copy_if(node.results, std::back_inserter(alive),
                           [&](const std::string& name) { return last_uses_.at(name) > position; });
    }
    return alive;
  }

  std::vector<Node> nodes;
  Names outputs;

 private:
  void add(const onnx::NodeProto& node) {
    bool varies = node.op_type.starts_with("Random");
    for (const std::string_view name : onnx::names_read_by(node)) {
      const auto found = last_uses_.find(std::string(name));
      if (found == last_uses_.end()) continue;
      found->second = nodes.size();
      varies = true;
    }
    if (!varies) return;
    Node& added = nodes.emplace_back(Node{node.op_type, std::string(onnx::name_of(node)), {}});
    const bool gives_tensors =
        !node.op_type.starts_with("Sequence") && !node.op_type.ends_with("ToSequence") && node.op_type != "Optional";
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      last_uses_[name] = 0;
      if (gives_tensors) added.results.push_back(name);
    }
  }

  std::unordered_map<std::string, size_t> last_uses_;
};

/// `choose` has the model's graph, and names the outputs that it is to have.
Session load_with_outputs(const std::string& path, const SessionOptions& options,
                          const std::function<Names(const onnx::GraphProto&)>& choose) {
  return api::load_file(path, options, [&](const api::ModelReader& read) -> api::ModelReader {
    return [read, &choose] {
      onnx::ModelProto model = read();
      std::vector<onnx::ValueInfo> outputs;
      for (std::string& name : choose(model.graph)) {
        const auto declared = std::ranges::find(model.graph.outputs, name, &onnx::ValueInfo::name);
        outputs.push_back(declared != model.graph.outputs.end() ? *declared : onnx::ValueInfo{.name = std::move(name)});
      }
      model.graph.outputs = std::move(outputs);
      return model;
    };
  });
}

Verification::Output compared(const std::string& name, const Tensor& expected, const Tensor& actual) {
  Verification::Output output{.name = name, .type = checks::type_of(actual), .frame = 1};
  if (actual.dtype() == DType::String || expected.dtype() == DType::String) {
    const bool is_same = expected.dtype() == actual.dtype() && expected.strings() == actual.strings();
    output.error = is_same ? 0 : INFINITY;
    return output;
  }
  const Tensor on_host(actual.dtype(), actual.shape(), actual.data());
  output.error = checks::error_of(expected, on_host);
  checks::note_oddities(runtime::live_of(on_host), output);
  return output;
}

struct Runtimes {
  NamedTensors run_in_kiln(const SessionOptions& settings, const Names& values) const {
    return load_with_outputs(path, settings, [&](const onnx::GraphProto&) { return values; }).run(inputs);
  }

  NamedTensors run_in_other(const Names& values) const {
    if (other) return other(inputs, values);
    return run_in_kiln({.backend = Backend::Reference,
                        .dimensions = options.dimensions,
                        .external_data = options.external_data,
                        .images = options.images,
                        .seed = options.seed},
                       values);
  }

  /// The value that is furthest off.
  Verification::Output worst_among(Names values) const {
    Verification::Output worst;
    if (values.empty()) return worst;
    const NamedTensors expected = run_in_other(values);
    std::erase_if(values, [&](const std::string& name) { return !expected.contains(name); });
    const NamedTensors actual = run_in_kiln(options, values);
    for (const std::string& name : values) {
      Verification::Output output = compared(name, expected.at(name), actual.at(name));
      if (output.error > worst.error) worst = std::move(output);
    }
    return worst;
  }

  const std::string& path;
  const SessionOptions& options;
  const NamedTensors& inputs;
  const OtherRuntime& other;
};

bool quantises(const Outline::Node& node) {
  return node.op_type.starts_with("DynamicQuantize") || node.op_type.starts_with("QLinear") ||
         node.op_type == "QuantizeLinear" || node.op_type == "MatMulNBits";
}

std::optional<Comparison::Difference> bisect(const Runtimes& runtimes, const Outline& outline, double tolerance) {
  std::optional<Comparison::Difference> first;
  double error_before = 0;
  size_t low = 0;
  for (size_t high = outline.nodes.size(); low < high;) {
    const size_t middle = (low + high) / 2;
    const Verification::Output worst = runtimes.worst_among(outline.alive_after(middle));
    if (worst.error > tolerance) {
      first = {outline.nodes[middle].op_type, outline.nodes[middle].name, worst};
      high = middle;
    } else {
      error_before = worst.error;
      low = middle + 1;
    }
  }
  if (first) {
    first->is_drift = first->result.error < kMostGrowth * error_before &&
                      std::ranges::any_of(std::span(outline.nodes).first(low), quantises);
  }
  return first;
}

}  // namespace

Comparison compare(const std::string& path, const SessionOptions& options, const NamedTensors& inputs,
                   const OtherRuntime& other, std::optional<double> tolerance) {
  SessionOptions settings = options;
  settings.seed = options.seed.value_or(0);
  const Runtimes runtimes{path, settings, inputs, other};
  Outline outline;
  Comparison comparison;
  {
    const Session session = load_with_outputs(path, settings, [&](const onnx::GraphProto& graph) {
      outline = Outline(graph);
      return outline.outputs;
    });
    const NamedTensors actual = session.run(inputs);
    comparison.tolerance = tolerance.value_or(checks::usual_tolerance(api::active(session)));
    for (const auto& [name, expected] : runtimes.run_in_other(outline.outputs)) {
      const Verification::Output& output = comparison.outputs.emplace_back(compared(name, expected, actual.at(name)));
      comparison.passed = comparison.passed && output.error <= comparison.tolerance;
    }
  }
  if (!comparison.passed) comparison.difference = bisect(runtimes, outline, comparison.tolerance);
  return comparison;
}

}  // namespace kiln
