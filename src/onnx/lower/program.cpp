#include "onnx/lower/program.h"

#include "onnx/lower/image_edges.h"
#include "onnx/lower/lowering.h"
#include "onnx/lower/recognise_atan2.h"
#include "onnx/read/tensor_reader.h"

namespace kiln::onnx {
namespace {

void override_dimensions(ValueInfo& info, const LoadOptions& options) {
  if (!info.shape) return;
  for (Dimension& dimension : *info.shape) {
    const auto found = options.free_dimensions.find(dimension.name);
    if (dimension.size >= 0 || found == options.free_dimensions.end()) continue;
    require(found->second >= 0, "free dimension \"", dimension.name, "\": expected a size, got ", found->second);
    dimension = {.size = found->second};
  }
}

void check_input(const ValueInfo& input) {
  const std::string label = cat("input \"", input.name, '"');
  require(input.dtype.has_value(), label, ": expected a tensor of real numbers, integers or bools, or a sequence of ",
          "them; the model declares another type or none");
  if (!input.shape) return;
  Ints dims;
  for (const Dimension& dimension : *input.shape) dims.push_back(dimension.size < 0 ? 1 : dimension.size);
  checked_count(dims, label);
}

}  // namespace

Program load(ModelProto model, const LoadOptions& options) {
  const auto code = std::make_shared<Code>();
  code->model = std::move(model);
  GraphProto& graph = code->model.graph;
  Program program{.inputs = true_inputs(graph), .outputs = graph.outputs, .code = code};
  for (ValueInfo& input : program.inputs) override_dimensions(input, options);
  add_image_edges(graph, program, options.images);

  Lowering lowering(*code);
  const Values outputs =
      lowering.lower(graph, {.opsets = &code->model.opsets}, lowering.new_values(program.inputs.size()));
  lowering.require_supported();
  lowering.emit({}, Opcode::Move, outputs, lowering.new_values(outputs.size()));
  recognise_atan2(*code);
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

}  // namespace kiln::onnx
