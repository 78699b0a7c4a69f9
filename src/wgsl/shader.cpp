#include "wgsl/forms.h"

namespace kiln::wgsl {

Shader generate(const plan::Plan& plan, const plan::Kernel& kernel) {
  Module module(plan);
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

}  // namespace kiln::wgsl
