#include "wgsl/shader.h"

#include "base/error.h"

namespace kiln::wgsl {

Shader generate(const plan::Plan& /*plan*/, const plan::Kernel& /*kernel*/) {
  fail("shader generation is not implemented");
}

}  // namespace kiln::wgsl
