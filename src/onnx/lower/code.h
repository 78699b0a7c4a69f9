#pragma once

#include <deque>

#include "onnx/ops/registry.h"
#include "onnx/read/model.h"

namespace kiln::onnx {

/// In place of a value's number: an input that is left out, or an output that nothing uses.
constexpr int kNoValue = -1;

enum class Opcode : uint8_t {
  Compute,   // outputs = define(inputs)
  Move,      // outputs = inputs, all at once
  Branch,    // to `target` unless inputs[0] is true
  LoopTest,  // to `target` unless inputs[0] < inputs[1] and inputs[2] is true; the last two may be left out
  Jump,      // to `target`; backwards only at the end of a loop, to its LoopTest
};

/// An attribute under the name that the node knows it by, which differs from its own in a function.
struct NamedAttribute {
  std::string_view name;
  const Attribute* attribute = nullptr;
};

struct Instruction {
  Opcode opcode = Opcode::Compute;
  OperatorFn define = nullptr;
  std::vector<int> inputs;
  std::vector<int> outputs;
  int target = 0;
  std::vector<NamedAttribute> attributes;
  int opset = 0;
  graph::Origin origin;
  /// Unused, or a function of weights alone, which each segment that needs it traces for itself. So a weight stays
  /// fused with its transpose or dequantisation, whatever cuts lie before its use.
  bool skipped = false;
  /// The second half of an operator whose shape depends on data, so that what it asks for is always read back.
  bool reads_back = false;
};

struct ValueFacts {
  const TensorData* weight = nullptr;
  /// The first instruction that sets it; -1 for inputs and weights.
  int definition = -1;
  /// The last position at which a frame must hold it; -1 for weights and functions of them.
  int last_use = -1;
  /// Whether it is the count that a second half reads back.
  bool is_count = false;
};

/// Values are numbered from 0, the program's inputs first. The last instruction moves the outputs to the last values.
struct Code {
  std::vector<Instruction> instructions;
  std::vector<ValueFacts> values;
  /// The earliest definition and the last use among each so many values, for live_at to pass over them together.
  static constexpr int kValuesOfStretch = 256;
  std::vector<ValueFacts> stretches;

  // What the above point into.
  ModelProto model;
  std::deque<TensorData> made_tensors;
  std::deque<Attribute> made_attributes;
  std::shared_ptr<const Code> original;

  const Vocabulary& vocabulary() const { return original ? original->vocabulary() : model.vocabulary; }
  /// The values of a frame at this position, in order.
  std::vector<int> live_at(int position) const;
};

/// A copy of the first instructions, to be changed and then analysed again.
std::shared_ptr<Code> derive(const std::shared_ptr<const Code>& original, size_t instructions);

/// Fills in `skipped`, `definition`, `last_use` and `is_count`, and drops the outputs that nothing uses.
void analyse_uses(Code& code, int input_count);

/// As in `node "conv1" (Conv)`.
std::string label_of(const graph::Origin& node);

}  // namespace kiln::onnx
