#pragma once

#include "compile/compilation.h"
#include "compile/schedule/tiles.h"

namespace kiln::compile {

ProductSize product_size(const Compilation& compilation, const plan::Kernel& kernel);

/// Makes `kernel` write that many partial results to a new buffer, and returns the kernel that combines them.
plan::Kernel split_reduction(const Compilation& compilation, plan::Plan& plan, plan::Kernel& kernel, int splits);

}  // namespace kiln::compile
