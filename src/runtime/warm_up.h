#pragma once

#include "base/task.h"
#include "ir/plan/plan.h"

namespace kiln::runtime {

/// Compiles a tiny model to WGSL, for no device. Chromium compiles each WebAssembly function at its first call, which
/// would otherwise be about half of the time that a page's first plan takes. Each round has other sizes.
Task<plan::Plan> warm_up(int round = 0);

}  // namespace kiln::runtime
