#pragma once

#include "backend/cpu/program.h"

// The loops behind the instructions that work element by element.
namespace kiln::cpu {

/// `out` may be one of the operands. Those with a bit in `scalars` have one element. Arrays need kSlackBytes.
using Operation = void (*)(void* out, const void* a, const void* b, const void* c, int count, int scalars);

/// Reduces each of `rows` dense rows into `totals`. With `running`, it goes on from there, and writes each step too.
using RowReduction = void (*)(void* totals, const void* tile, int rows, int columns, void* running);

/// Null for an instruction that has no use for one.
Operation operation_for(const Instruction& instruction);
RowReduction row_reduction_for(const Instruction& instruction);

}  // namespace kiln::cpu
