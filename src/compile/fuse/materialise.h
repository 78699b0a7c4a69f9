#pragma once

#include <algorithm>

#include "compile/compilation.h"

namespace kiln::compile {

/// For each tensor, whether storing it costs less than computing it again wherever it is read. True for all but Maps.
std::vector<bool> choose_stored(Compilation& compilation, const UseAnalysis& analysis);

/// How many tensors one formula may read. A binding is left for its result. Past 16, shaders take too long to compile.
inline int most_tensors_in_formula(const plan::Target& target) { return std::min(target.max_bindings, 16) - 1; }

}  // namespace kiln::compile
