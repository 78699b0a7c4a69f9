#include "plan/work.h"
#include "wgsl/forms.h"

namespace kiln::wgsl {
namespace {

Shader generate(Module& module, const plan::Kernel& kernel) {
  switch (kernel.form) {
    case plan::Form::Elementwise: return elementwise(module, kernel);
    case plan::Form::Rows: return rows(module, kernel);
    case plan::Form::Gemm: return gemm(module, kernel);
    case plan::Form::Gemv: return gemv(module, kernel);
    case plan::Form::Attention: return attention(module, kernel);
    case plan::Form::Scan: return scan(module, kernel);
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
