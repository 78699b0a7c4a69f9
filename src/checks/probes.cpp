#include "checks/probes.h"

#include <algorithm>
#include <cmath>

namespace kiln::checks {
namespace {

using graph::Index;

/// The least that rounds to float16's infinity.
constexpr double kFloat16Overflow = 65520;

graph::Tensor plain(const onnx::Node& node) {
  if (const graph::Tensor tensor = node.value(0).tensor) return tensor;
  return node.graph().map(DType::Bool, {}, [](const Index&) { return Expr(false); });
}

graph::Tensor widened(const onnx::Node& node) {
  const graph::Tensor x = plain(node);
  if (x.dtype() != DType::Float16) return x;
  return node.graph().map(DType::Float32, x.shape(), [&](const Index& index) { return x(index); });
}

graph::Tensor overflows(const onnx::Node& node) {
  const graph::Tensor x = plain(node);
  if (x.dtype() != DType::Float16) return node.graph().map(DType::Int32, {}, [](const Index&) { return Expr(0); });
  return node.graph().reduce(Reducer::Max, DType::Int32, {}, x.shape(), [&](const Index&, const Index& step) {
    const Expr size = abs(x(step));
    return cast(Type::I32, size >= kFloat16Overflow && size < static_cast<double>(INFINITY));
  });
}

onnx::OperatorFn operator_for(View view) {
  if (view == View::Overflows) return onnx::op<overflows>;
  return view == View::Widened ? onnx::op<widened> : onnx::op<plain>;
}

}  // namespace

std::vector<Stretch> stretches_of(const onnx::Code& code) {
  std::vector<Stretch> stretches;
  const int last = static_cast<int>(code.instructions.size()) - 1;
  for (int position = 0; position < last;) {
    if (code.instructions[position].skipped) {
      ++position;
      continue;
    }
    const int begin = position;
    Stretch stretch{.end = begin + 1};
    std::vector<int> made;
    for (; position < stretch.end; ++position) {
      const onnx::Instruction& instruction = code.instructions[position];
      if (instruction.skipped) continue;
      if (stretch.node.op_type.empty()) stretch.node = instruction.origin;
      // What a jump passes over belongs to it, and so does a loop to the move that starts it.
      stretch.end = std::max(stretch.end, instruction.target);
      if (code.instructions[position + 1].opcode == onnx::Opcode::LoopTest)
        stretch.end = std::max(stretch.end, position + 2);
      for (const int input : instruction.inputs) {
        if (input != onnx::kNoValue && code.values[input].definition < begin) stretch.inputs.push_back(input);
      }
      made.insert(made.end(), instruction.outputs.begin(), instruction.outputs.end());
    }
    for (const int value : made) {
      const bool lasts = value != onnx::kNoValue && code.values[value].last_use >= stretch.end;
      if (lasts && std::count(stretch.outputs.begin(), stretch.outputs.end(), value) == 0)
        stretch.outputs.push_back(value);
    }
    stretches.push_back(std::move(stretch));
  }
  return stretches;
}

onnx::Program probe(const onnx::Program& program, int end, const std::vector<int>& values, View view) {
  const std::shared_ptr<onnx::Code> code = onnx::derive(program.code, end);
  const auto new_value = [&] {
    code->values.emplace_back();
    return static_cast<int>(code->values.size()) - 1;
  };

  onnx::Instruction finish{.opcode = onnx::Opcode::Move};
  for (const int value : values) {
    finish.inputs.push_back(new_value());
    code->instructions.push_back(
        {.define = operator_for(view), .inputs = {value}, .outputs = {finish.inputs.back()}, .origin = {"Probe", ""}});
  }
  while (finish.outputs.size() < values.size()) finish.outputs.push_back(new_value());
  code->instructions.push_back(std::move(finish));
  onnx::analyse_uses(*code, static_cast<int>(program.inputs.size()));
  return {.inputs = program.inputs, .outputs = std::vector<onnx::ValueInfo>(values.size()), .code = code};
}

}  // namespace kiln::checks
