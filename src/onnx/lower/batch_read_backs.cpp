#include "onnx/lower/batch_read_backs.h"

#include <algorithm>

namespace kiln::onnx {
namespace {

/// For a stretch of nodes that always run together.
class Batcher {
 public:
  explicit Batcher(Code& code) : instructions_(code.instructions), facts_(code.values.size()) {}

  void run(int first, int end) {
    std::vector<std::vector<int>> rounds;
    int counts = 0;
    for (int position = first; position < end; ++position) {
      const Instruction& instruction = instructions_[position];
      if (instruction.reads_back) share_count(first, position);
      size_t round = 0;
      for (const int input : instruction.inputs) {
        if (input != kNoValue && facts_[input].definition >= first) round = std::max(round, facts_[input].round);
      }
      round += instruction.reads_back ? 1 : 0;
      counts += instruction.reads_back ? 1 : 0;
      for (const int output : instruction.outputs) {
        if (output != kNoValue) facts_[output] = {.definition = position, .round = round};
      }
      if (round >= rounds.size()) rounds.resize(round + 1);
      rounds[round].push_back(position);
    }
    // Where no read is saved, the model's order stands.
    if (counts < std::ssize(rounds) || counts == 0) return;
    std::vector<Instruction> ordered;
    for (const std::vector<int>& round : rounds) {
      for (const int position : round) ordered.push_back(std::move(instructions_[position]));
    }
    std::ranges::move(ordered, instructions_.begin() + first);
  }

 private:
  struct Facts {
    int definition = -1;
    size_t round = 0;
    /// The last first half that had this value as its only input.
    int counter = -1;
  };

  // PyTorch exports each use of a mask as a NonZero of its own. A first half that is not read is dropped later.
  void share_count(int first, int position) {
    const Instruction& own = instructions_[position - 1];
    if (own.inputs.size() != 1 || own.inputs[0] == kNoValue || !own.attributes.empty()) return;
    int& counter = facts_[own.inputs[0]].counter;
    if (counter >= first && instructions_[counter].define == own.define) {
      instructions_[position].inputs = instructions_[counter].outputs;
    } else {
      counter = position - 1;
    }
  }

  std::vector<Instruction>& instructions_;
  std::vector<Facts> facts_;
};

}  // namespace

void batch_read_backs(Code& code) {
  const auto size = static_cast<int>(code.instructions.size());
  std::vector<bool> is_target(size + 1);
  for (const Instruction& instruction : code.instructions) is_target[instruction.target] = true;
  Batcher batcher(code);
  for (int first = 0, end = 0; end < size; ++end) {
    const bool computes = code.instructions[end].opcode == Opcode::Compute;
    if (computes && !is_target[end]) continue;
    batcher.run(first, end);
    first = computes ? end : end + 1;
  }
}

}  // namespace kiln::onnx
