#include "onnx/lower/program.h"

#include <numeric>

#include "onnx/lower/batch_read_backs.h"
#include "onnx/lower/image_edges.h"
#include "onnx/lower/lowering.h"
#include "onnx/lower/recognise_atan2.h"
#include "onnx/lower/tabulate_trees.h"
#include "onnx/lower/zip_maps.h"
#include "onnx/read/tensor_reader.h"

namespace kiln::onnx {
namespace {

void override_dimensions(ValueInfo& info, const LoadOptions& options) {
  if (!info.shape) return;
  for (Dimension& dimension : *info.shape) {
    const auto found = options.free_dimensions.find(dimension.name);
    if (dimension.size >= 0 || found == options.free_dimensions.end()) continue;
    require(found->second >= 0, "free dimension \"", dimension.name, "\": expected a size, got ", found->second);
    dimension.size = found->second;
  }
}

void check_input(const ValueInfo& input) {
  const std::string label = cat("input \"", input.name, '"');
  require(input.dtype.has_value(), label, ": expected a tensor of real numbers, integers, bools or strings, or a ",
          "sequence of them; the model declares another type or none");
  if (!input.shape) return;
  Ints dims;
  for (const Dimension& dimension : *input.shape) dims.push_back(dimension.size < 0 ? 1 : dimension.size);
  checked_count(dims, label);
}

/// The initializers are numbered after the inputs.
std::vector<Overridable> overridable_in(const GraphProto& graph, int input_count) {
  std::unordered_map<std::string_view, int> positions;
  for (int i = 0; i < std::ssize(graph.initializers); ++i) positions[graph.initializers[i].name] = i;
  std::vector<Overridable> found;
  for (ValueInfo input : graph.inputs) {
    const auto position = positions.extract(input.name);
    if (position.empty() || input.optional || input.kind == ValueKind::Sequence) continue;
    input.dtype = graph.initializers[position.mapped()].dtype;
    found.push_back({std::move(input), input_count + position.mapped()});
  }
  return found;
}

}  // namespace

Program load(ModelProto model, const LoadOptions& options) {
  const auto code = std::make_shared<Code>();
  code->model = std::move(model);
  GraphProto& graph = code->model.graph;
  Program program{.inputs = true_inputs(graph), .outputs = graph.outputs, .code = code};
  for (ValueInfo& input : program.inputs) override_dimensions(input, options);
  add_image_edges(graph, program, options.images);
  declare_zip_maps(graph, program.outputs);
  tabulate_trees(code->model);
  program.overridable = overridable_in(graph, static_cast<int>(program.inputs.size()));

  Lowering lowering(*code);
  const Values outputs =
      lowering.lower(graph, {.opsets = &code->model.opsets}, lowering.new_values(program.inputs.size()));
  lowering.require_supported();
  lowering.emit({}, Opcode::Move, outputs, lowering.new_values(outputs.size()));
  recognise_atan2(*code);
  batch_read_backs(*code);
  analyse_uses(*code, static_cast<int>(program.inputs.size()));

  for (const ValueInfo& input : program.inputs) check_input(input);
  return program;
}

Program with_outputs(const Program& program, const std::vector<int>& positions) {
  const std::shared_ptr<Code> code = derive(program.code, program.code->instructions.size());
  Program chosen{.inputs = program.inputs, .code = code};
  Instruction& finish = code->instructions.back();
  const std::vector<int> results = std::exchange(finish.inputs, {});
  finish.outputs.resize(positions.size());
  for (const int position : positions) {
    finish.inputs.push_back(results[position]);
    chosen.outputs.push_back(program.outputs[position]);
  }
  analyse_uses(*code, static_cast<int>(program.inputs.size()));
  return chosen;
}

Program with_overrides(const Program& program, const std::vector<int>& positions) {
  const std::shared_ptr<Code> code = derive(program.code, program.code->instructions.size());
  Program changed{.inputs = program.inputs, .outputs = program.outputs, .code = code};
  // Inputs come first among the values, so the new ones move ahead of the other initializers.
  std::vector<int> order(code->values.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<int> numbers = order;
  for (const int position : positions) {
    const auto& [declared, value] = program.overridable[position];
    const int to = static_cast<int>(changed.inputs.size());
    const int from = numbers[value];
    std::swap(numbers[value], numbers[order[to]]);
    std::swap(order[from], order[to]);
    code->values[from] = code->values[to];
    code->values[to] = {};
    changed.inputs.push_back(declared);
  }
  for (Instruction& instruction : code->instructions) {
    for (int& input : instruction.inputs) input = input == kNoValue ? kNoValue : numbers[input];
  }
  analyse_uses(*code, static_cast<int>(changed.inputs.size()));
  return changed;
}

}  // namespace kiln::onnx
