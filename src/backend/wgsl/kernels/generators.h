#pragma once

#include "backend/wgsl/module.h"

// One generator for each kind of kernel.
namespace kiln::wgsl {

CompiledKernel elementwise(Module& module, const plan::Kernel& kernel);
CompiledKernel rows(Module& module, const plan::Kernel& kernel);
CompiledKernel gemm(Module& module, const plan::Kernel& kernel);
CompiledKernel gemv(Module& module, const plan::Kernel& kernel);
CompiledKernel attention(Module& module, const plan::Kernel& kernel);
CompiledKernel scan(Module& module, const plan::Kernel& kernel);
CompiledKernel recurrence(Module& module, const plan::Kernel& kernel);
/// For a Suppress too.
CompiledKernel sort(Module& module, const plan::Kernel& kernel);

/// The function find_statistics(thread_id), in which a workgroup runs these loops over one row and leaves each result
/// in a private variable that any Block can read.
std::string find_statistics(Module& module, std::span<const plan::Loop> loops, int threads);

}  // namespace kiln::wgsl
