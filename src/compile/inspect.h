#pragma once

#include "compile/compilation.h"

// A compilation between two passes.
namespace kiln::compile {

/// As text: the tensors that are alive, or the plan, or both while its kernels name tensors.
std::string describe(Compilation& compilation);

/// Throws an InternalError, which names the pass, unless the graph and the plan are well formed.
void verify(const Compilation& compilation, std::string_view pass);

}  // namespace kiln::compile
