#pragma once

#include "wgsl/module.h"

// One generator for each form of kernel.
namespace kiln::wgsl {

Shader elementwise(Module& module, const plan::Kernel& kernel);
Shader rows(Module& module, const plan::Kernel& kernel);
Shader gemm(Module& module, const plan::Kernel& kernel);
Shader scan(Module& module, const plan::Kernel& kernel);
Shader suppress(Module& module, const plan::Kernel& kernel);

}  // namespace kiln::wgsl
