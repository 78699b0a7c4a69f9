#include "backend/wgsl/kernels/generators.h"
#include "base/text.h"
#include "ir/plan/work.h"

namespace kiln::wgsl {
namespace {

constexpr std::string_view kCopyRows =
#include "wgsl/copy_rows.inc"
    ;

CompiledKernel generate(Module& module, const plan::Kernel& kernel) {
  switch (kernel.kind) {
    case plan::KernelKind::Elementwise: return elementwise(module, kernel);
    case plan::KernelKind::Rows: return rows(module, kernel);
    case plan::KernelKind::Gemm: return gemm(module, kernel);
    case plan::KernelKind::Gemv: return gemv(module, kernel);
    case plan::KernelKind::Attention: return attention(module, kernel);
    case plan::KernelKind::Scan: return scan(module, kernel);
    case plan::KernelKind::Recurrence: return recurrence(module, kernel);
    default: return sort(module, kernel);
  }
}

// Each branch becomes a function, which its share of the workgroups calls.
CompiledKernel joined(Module& module, std::span<const plan::Kernel> branches) {
  std::string functions;
  std::string main = Module::entry(branches[0].mapping.threads);
  Expr end = 0;
  int number = 0;
  for (const plan::Kernel& kernel : branches) {
    const bool is_rows = kernel.kind == plan::KernelKind::Rows;
    const Branch branch = is_rows ? rows_branch(module, kernel) : elementwise_branch(module, kernel);
    functions += cat("fn branch", ++number, "(group: i32, thread: i32) {\n", branch.statements, "}\n\n");
    const std::string first = module.uniform(std::exchange(end, end + branch.workgroups));
    main += cat("  if (group >= ", first, " && group < ", module.uniform(end), ") { branch", number, "(group - ", first,
                ", thread); }\n");
  }
  return module.finish(functions + main + "}\n", end);
}

}  // namespace

CompiledKernel generate(const plan::Plan& plan, std::span<const plan::Kernel> kernels) {
  const plan::Kernel& kernel = kernels[0];
  // A product takes longest to compile, so it gains most from sharing a pipeline.
  const bool is_product = kernel.kind == plan::KernelKind::Gemm || kernel.kind == plan::KernelKind::Gemv;
  // Each quantised layer has scales of its own.
  Module module(plan, is_product ? 1 : 4, kernel.tile.arithmetic == Arithmetic::Bytes);
  CompiledKernel shader = kernels.size() == 1 ? generate(module, kernel) : joined(module, kernels);
  for (const plan::Kernel& branch : kernels) shader.work = shader.work + plan::work_of(branch);
  return shader;
}

const backend::CodeGenerator kGenerator{
    .generate = [](const plan::Plan& plan, std::span<const plan::Kernel> kernels,
                   int /*threads*/) { return generate(plan, kernels); },
    .copy_rows = [] { return std::string(kCopyRows); },
};

}  // namespace kiln::wgsl
