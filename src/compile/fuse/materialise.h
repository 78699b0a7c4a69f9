#pragma once

#include <algorithm>

#include "compile/compilation.h"

namespace kiln::compile {

/// For each tensor, whether storing it costs less than computing it again wherever it is read. True for all but Maps.
std::vector<bool> choose_stored(Compilation& compilation, const UseAnalysis& analysis);

/// How many tensors one formula may read. A binding is left for its result.
inline int most_tensors_in_formula(const Target& target) {
  return std::min(target.max_bindings, target.profile->fusion.most_formula_bindings) - 1;
}

}  // namespace kiln::compile
