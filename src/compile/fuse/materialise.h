#pragma once

#include "compile/compilation.h"

namespace kiln::compile {

/// For each tensor, whether storing it costs less than computing it again wherever it is read. True for all but Maps.
std::vector<bool> choose_stored(Compilation& compilation, const UseAnalysis& analysis);

}  // namespace kiln::compile
