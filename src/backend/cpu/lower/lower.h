#pragma once

#include "backend/wgsl/shader.h"

namespace kiln::cpu {

/// The kernel as an encoded Program, in the place of a shader's source. Its workgroups are the threads it may take.
wgsl::Shader lower(const plan::Kernel& kernel, int threads);

}  // namespace kiln::cpu
