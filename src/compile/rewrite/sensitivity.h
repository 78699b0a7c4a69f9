#pragma once

#include "compile/compilation.h"

namespace kiln::compile {

/// By tensor id: the origin of a node whose result could jump if that tensor's exact values, such as its zeros, gained
/// rounding noise. It is kLaterSegment where that cannot be seen from here, and absent where there is none.
std::vector<std::optional<int>> find_sensitive_readers(const Compilation& compilation, const UseAnalysis& analysis);

constexpr int kLaterSegment = -1;

}  // namespace kiln::compile
