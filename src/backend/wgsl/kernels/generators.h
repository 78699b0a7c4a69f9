#pragma once

#include "backend/wgsl/lanes.h"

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

/// What follows Module::entry, for a kernel whose threads work apart.
struct Branch {
  std::string statements;
  Expr workgroups;
};
Branch elementwise_branch(Module& module, const plan::Kernel& kernel);
Branch rows_branch(Module& module, const plan::Kernel& kernel);

/// The function find_statistics(thread_id, subgroup_size), in which all of a workgroup's threads run these loops over
/// one row and leave each result in a private variable that any Block can read.
std::string find_statistics(Module& module, std::span<const plan::Loop> loops, const Lanes& lanes);

}  // namespace kiln::wgsl
