#pragma once

#include "backend/code.h"

namespace kiln::wgsl {

using backend::CompiledKernel;

/// One dispatch's kernels as WGSL, with the entry point `main` and its bindings in group 0. No shader needs an optional
/// feature, or names a model's tensor where that would keep like kernels from sharing a pipeline.
CompiledKernel generate(const plan::Plan& plan, std::span<const plan::Kernel> kernels);

extern const backend::CodeGenerator kGenerator;

}  // namespace kiln::wgsl
