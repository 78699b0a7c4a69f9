#pragma once

#include "expr/expr.h"

namespace kiln::plan {

struct Kernel {
  /// The model's nodes that were fused into it, as "Conv stem/conv1".
  std::vector<std::string> nodes;
};

/// "elementwise", "gemm" and so on.
std::string_view kind_of(const Kernel& kernel);

}  // namespace kiln::plan
