#pragma once

#include "compile/compilation.h"

namespace kiln::compile {

/// Whether that many partial results fit a binding. The sizes that this depends on become guards.
bool has_room_for_parts(const Compilation& compilation, const plan::Kernel& kernel, int splits);

/// Makes `kernel` write that many partial results to a new buffer, and returns the kernel that combines them.
plan::Kernel split_reduction(const Compilation& compilation, plan::Plan& plan, plan::Kernel& kernel, int splits);

}  // namespace kiln::compile
