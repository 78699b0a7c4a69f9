#include "backend/cpu/lower/allocate_registers.h"

#include <map>

namespace kiln::cpu {
namespace {

// The widest vector, by which a loop may overshoot.
constexpr int kVectorBytes = 64;

int bytes_of(const Instruction& instruction) {
  const bool is_offsets = instruction.code == Code::Offsets || instruction.code == Code::Ramp;
  if (instruction.code == Code::Store || instruction.code == Code::Scatter) return 0;
  if (instruction.span == kScalar || is_offsets) return kVectorBytes;
  // A Fold halves its tile back and forth between two arrays.
  return (kTileElements * (is_wide(instruction.type) ? 8 : 4) + kVectorBytes) *
         (instruction.code == Code::Fold ? 2 : 1);
}

}  // namespace

void allocate_registers(Program& program, std::vector<bool> is_kept) {
  std::vector<Instruction>& instructions = program.instructions;
  std::vector<int> last_use(instructions.size());
  for (int id = 1; id < instructions.size(); ++id) {
    for (const Register operand : instructions[id].operands) {
      if (operand <= 0) continue;
      last_use[operand] = id;
      if (instructions[operand].changes != instructions[id].changes) is_kept[operand] = true;
    }
  }
  std::map<int, std::vector<int>> unused;  // by size
  int& end = program.header.register_bytes;
  for (int id = 1; id < instructions.size(); ++id) {
    Instruction& instruction = instructions[id];
    const auto release_operands = [&] {
      for (const Register operand : instruction.operands) {
        if (operand <= 0 || is_kept[operand] || last_use[operand] != id) continue;
        unused[bytes_of(instructions[operand])].push_back(instructions[operand].address);
        last_use[operand] = 0;
      }
    };
    if (instruction.code <= Code::Encode) release_operands();
    std::vector<int>& addresses = unused[bytes_of(instruction)];
    if (instruction.address != 0) {
      instruction.address = instructions[instruction.address].address;
    } else if (is_kept[id] || addresses.empty()) {
      instruction.address = std::exchange(end, end + bytes_of(instruction));
    } else {
      instruction.address = addresses.back();
      addresses.pop_back();
    }
    release_operands();
  }
}

}  // namespace kiln::cpu
