#pragma once

#include "compile/tiles.h"
#include "compile/unit.h"

namespace kiln::compile {

ProductSize product_size(const Unit& unit, const plan::Kernel& kernel);

/// Makes `kernel` write that many partial results to a new buffer, and returns the kernel that combines them.
plan::Kernel split_reduction(const Unit& unit, plan::Plan& plan, plan::Kernel& kernel, int splits);

}  // namespace kiln::compile
