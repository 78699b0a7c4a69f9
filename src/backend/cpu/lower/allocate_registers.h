#pragma once

#include "backend/cpu/program.h"

namespace kiln::cpu {

/// Gives each result a place among the registers. Those that are kept, or that outlast a run of their block, have one
/// of their own; the others share few, to stay in the cache. An `address` that is set names the instruction to take it
/// from.
void allocate_registers(Program& program, std::vector<bool> is_kept);

}  // namespace kiln::cpu
