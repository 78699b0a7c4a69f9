#pragma once

#include "ir/plan/plan.h"

namespace kiln::wgsl {

struct Binding {
  int buffer = 0;
  bool written = false;
};

/// A kernel as WGSL with the entry point `main`. In group 0, binding 0 is the uniform buffer, which every shader
/// uses, and the storage buffers follow in order. No shader needs an optional feature.
struct Shader {
  /// Names no model tensor where that would keep like kernels from sharing a pipeline.
  std::string source;
  std::vector<Binding> bindings;
  /// One 32-bit word each: an F32's bits, or an integer's low bits. The shader reads them as vec4s, so pad to 16 bytes.
  /// The first is the number of the dispatch's first workgroup: 0, unless the kernel runs in slices.
  Exprs uniforms;
  /// How many workgroups to run; zero means none. See grid_of.
  Expr workgroups;
  /// As plan::work_of.
  Expr work = 0;
};

Shader generate(const plan::Plan& plan, const plan::Kernel& kernel);

struct Grid {
  uint32_t x = 0;
  uint32_t y = 0;
};

/// Shaders count their workgroups as `x + y * kGridWidth`, and idle if that is past their count.
constexpr int64_t kGridWidth = 32768;
inline Grid grid_of(int64_t workgroups) {
  return {static_cast<uint32_t>(workgroups < kGridWidth ? workgroups : kGridWidth),
          static_cast<uint32_t>((workgroups + kGridWidth - 1) / kGridWidth)};
}

}  // namespace kiln::wgsl
