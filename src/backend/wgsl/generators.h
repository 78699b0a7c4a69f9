#pragma once

#include "backend/wgsl/module.h"

// One generator for each kind of kernel.
namespace kiln::wgsl {

Shader elementwise(Module& module, const plan::Kernel& kernel);
Shader rows(Module& module, const plan::Kernel& kernel);
Shader gemm(Module& module, const plan::Kernel& kernel);
Shader gemv(Module& module, const plan::Kernel& kernel);
Shader attention(Module& module, const plan::Kernel& kernel);
Shader scan(Module& module, const plan::Kernel& kernel);
Shader suppress(Module& module, const plan::Kernel& kernel);

/// The function find_statistics(thread_id), in which a workgroup runs these stages over one row and leaves each result
/// in a private variable that any Block can read.
std::string find_statistics(Module& module, std::span<const plan::Loop> stages, int threads);

}  // namespace kiln::wgsl
