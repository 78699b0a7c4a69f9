#include "backend/wgsl/kernels/generators.h"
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

}  // namespace

CompiledKernel generate(const plan::Plan& plan, const plan::Kernel& kernel) {
  // A product takes longest to compile, so it gains most from sharing a pipeline.
  const bool is_product = kernel.kind == plan::KernelKind::Gemm || kernel.kind == plan::KernelKind::Gemv;
  // Each quantised layer has scales of its own.
  Module module(plan, is_product ? 1 : 4, kernel.tile.arithmetic == Arithmetic::Bytes);
  CompiledKernel shader = generate(module, kernel);
  shader.work = plan::work_of(kernel);
  return shader;
}

const backend::CodeGenerator kGenerator{
    .generate = [](const plan::Plan& plan, const plan::Kernel& kernel,
                   int /*threads*/) { return generate(plan, kernel); },
    .copy_rows = [] { return std::string(kCopyRows); },
};

}  // namespace kiln::wgsl
