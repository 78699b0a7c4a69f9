#include "onnx/trace/likely_causes.h"

#include "onnx/lower/code.h"

namespace kiln::onnx {

std::string overrun_table(const Node& node, const graph::Origin& origin) {
  if (node.op_type() != "Slice" || !node.has_input(2)) return "";
  const Tensor table = node.input(0);
  if (table.definition().kind != graph::Kind::Constant) return "";
  const Exprs ends = node.input_dims(2);
  const Ints axes = node.has_input(3) ? node.input_ints(3) : Ints{};
  for (size_t i = 0; i < ends.size(); ++i) {
    const int axis = static_cast<int>(axes.empty() ? static_cast<int64_t>(i) : axes[i] + table.rank()) % table.rank();
    const int64_t end = node.symbols().hint(ends[i]);
    const int64_t size = node.symbols().hint(table.dim(axis));
    if (end <= size || ends[i].is_constant()) continue;
    return cat("; the sequence looks too long for the model: ", label_of(origin), " needs ", end,
               " entries of a table that has ", size);
  }
  return "";
}

std::string disagreeing_inputs(const Program& program, const Frame& frame) {
  if (frame.position != 0) return "";
  std::map<std::string_view, std::pair<std::string_view, int64_t>> first_use;
  for (size_t value = 0; value < program.inputs.size(); ++value) {
    const ValueInfo& input = program.inputs[value];
    if (!input.shape || frame.values[value].tensors.empty()) continue;
    const Ints& dims = frame.values[value].tensors[0].dims;
    for (size_t axis = 0; axis < std::min(dims.size(), input.shape->size()); ++axis) {
      const std::string& name = (*input.shape)[axis].name;
      const auto& [other, size] = first_use.try_emplace(name, input.name, dims[axis]).first->second;
      if (name.empty() || size == dims[axis]) continue;
      return cat("; the dimension \"", name, "\" is ", size, " in input \"", other, "\" but ", dims[axis],
                 " in input \"", input.name, '"');
    }
  }
  return "";
}

}  // namespace kiln::onnx
