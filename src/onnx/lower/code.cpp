#include "onnx/lower/code.h"

#include <algorithm>

namespace kiln::onnx {
namespace {

bool draws_random_numbers(std::string_view op_type) {
  return op_type.starts_with("Random") || op_type == "Bernoulli" || op_type == "Multinomial" || op_type == "Dropout";
}

void drop_unused_moves(Instruction& move, const std::vector<bool>& used) {
  for (auto pair = std::ssize(move.outputs); pair-- > 0;) {
    if (used[move.outputs[pair]]) continue;
    move.inputs.erase(move.inputs.begin() + pair);
    move.outputs.erase(move.outputs.begin() + pair);
  }
}

void skip_unused(Code& code) {
  // One backward pass is enough: only the moves in a loop, which always stay, carry a value to an earlier position.
  std::vector<bool> used(code.values.size());
  for (const int output : code.instructions.back().outputs) used[output] = true;
  int loop_start = INT32_MAX;
  for (int position = static_cast<int>(code.instructions.size()); position-- > 0;) {
    Instruction& instruction = code.instructions[position];
    if (instruction.opcode == Opcode::Jump && instruction.target <= position) {
      loop_start = std::min(loop_start, instruction.target);
    }
    if (instruction.opcode == Opcode::Move && position < loop_start) drop_unused_moves(instruction, used);
    if (instruction.opcode == Opcode::Compute) {
      instruction.skipped = true;
      for (int& output : instruction.outputs) {
        if (output != kNoValue && !used[output]) output = kNoValue;
        if (output != kNoValue) instruction.skipped = false;
      }
    }
    if (instruction.skipped) continue;
    for (const int input : instruction.inputs) {
      if (input != kNoValue) used[input] = true;
    }
  }
}

/// Gives for each value whether it is a weight or a function of weights.
std::vector<bool> skip_functions_of_weights(Code& code) {
  std::vector<bool> fixed;
  for (const ValueFacts& value : code.values) fixed.push_back(value.weight != nullptr);
  for (int position = 0; position < std::ssize(code.instructions); ++position) {
    Instruction& instruction = code.instructions[position];
    const bool of_weights = instruction.opcode == Opcode::Compute &&
                            !draws_random_numbers(instruction.origin.op_type) &&
                            std::all_of(instruction.inputs.begin(), instruction.inputs.end(),
                                        [&](int input) { return input == kNoValue || fixed[input]; });
    instruction.skipped = instruction.skipped || of_weights;
    for (const int output : instruction.outputs) {
      if (output == kNoValue) continue;
      fixed[output] = of_weights;
      if (code.values[output].definition < 0) code.values[output].definition = position;
    }
  }
  return fixed;
}

void find_last_uses(Code& code, const std::vector<bool>& fixed) {
  std::vector<int> loops;  // the positions of the tests of the enclosing loops, outermost first
  const auto end_of = [&](int test) { return code.instructions[test].target - 1; };
  for (int position = 0; position < std::ssize(code.instructions); ++position) {
    const Instruction& instruction = code.instructions[position];
    if (!loops.empty() && end_of(loops.back()) < position) loops.pop_back();
    if (instruction.opcode == Opcode::LoopTest) loops.push_back(position);
    if (instruction.skipped) continue;
    if (instruction.reads_back) code.values[instruction.inputs.back()].is_count = true;
    for (const int input : instruction.inputs) {
      if (input == kNoValue || fixed[input]) continue;
      ValueFacts& value = code.values[input];
      // What a loop reads from outside, its next iteration reads too.
      const auto loop = std::upper_bound(loops.begin(), loops.end(), value.definition);
      value.last_use = std::max(value.last_use, loop == loops.end() ? position : end_of(*loop));
    }
  }
}

}  // namespace

std::shared_ptr<Code> derive(const std::shared_ptr<const Code>& original, size_t instructions) {
  auto code = std::make_shared<Code>();
  code->original = original;
  std::copy_n(original->instructions.begin(), instructions, std::back_inserter(code->instructions));
  for (const ValueFacts& value : original->values) code->values.push_back({.weight = value.weight});
  return code;
}

void analyse_uses(Code& code, int input_count) {
  skip_unused(code);
  find_last_uses(code, skip_functions_of_weights(code));
  for (int input = 0; input < input_count; ++input) {
    code.values[input].last_use = std::max(code.values[input].last_use, 0);
  }
  for (const int output : code.instructions.back().outputs) {
    code.values[output].last_use = static_cast<int>(code.instructions.size());
  }
  code.stretches.assign(code.values.size() / Code::kValuesOfStretch + 1, {.definition = INT32_MAX});
  for (size_t id = 0; id < code.values.size(); ++id) {
    const ValueFacts& value = code.values[id];
    if (value.last_use < 0) continue;
    ValueFacts& stretch = code.stretches[id / Code::kValuesOfStretch];
    stretch.definition = std::min(stretch.definition, value.definition);
    stretch.last_use = std::max(stretch.last_use, value.last_use);
  }
}

std::vector<int> Code::live_at(int position) const {
  std::vector<int> live;
  const auto is_live = [&](const ValueFacts& value) {
    return value.definition < position && position <= value.last_use;
  };
  for (int first = 0; first < std::ssize(values); first += kValuesOfStretch) {
    if (!is_live(stretches[first / kValuesOfStretch])) continue;
    for (int id = first; id < std::min<int64_t>(first + kValuesOfStretch, std::ssize(values)); ++id) {
      if (is_live(values[id])) live.push_back(id);
    }
  }
  return live;
}

std::string label_of(const graph::Origin& node) { return cat("node \"", node.name, "\" (", node.op_type, ')'); }

}  // namespace kiln::onnx
