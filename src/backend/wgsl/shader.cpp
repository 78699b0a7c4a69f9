#include "backend/wgsl/generators.h"
#include "ir/plan/work.h"

namespace kiln::wgsl {
namespace {

Shader generate(Module& module, const plan::Kernel& kernel) {
  switch (kernel.kind) {
    case plan::KernelKind::Elementwise: return elementwise(module, kernel);
    case plan::KernelKind::Rows: return rows(module, kernel);
    case plan::KernelKind::Gemm: return gemm(module, kernel);
    case plan::KernelKind::Gemv: return gemv(module, kernel);
    case plan::KernelKind::Attention: return attention(module, kernel);
    case plan::KernelKind::Scan: return scan(module, kernel);
    default: return suppress(module, kernel);
  }
}

}  // namespace

Shader generate(const plan::Plan& plan, const plan::Kernel& kernel) {
  Module module(plan);
  Shader shader = generate(module, kernel);
  shader.work = plan::work_of(kernel);
  return shader;
}

}  // namespace kiln::wgsl
