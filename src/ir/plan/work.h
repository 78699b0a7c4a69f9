#pragma once

#include "ir/plan/kernel.h"

namespace kiln::plan {

/// A guess at how long a kernel takes, as a number of arithmetic operations. Only the ratios between kernels matter.
Expr work_of(const Kernel& kernel);

}  // namespace kiln::plan
