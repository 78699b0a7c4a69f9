#pragma once

#include "ir/plan/plan.h"

// What every back end makes of a kernel, and all that the executor knows of one.
namespace kiln::backend {

struct Binding {
  int buffer = 0;
  bool written = false;
};

/// Binding 0 is the uniform buffer, and the storage buffers follow in order.
struct CompiledKernel {
  /// For host::Device::create_pipeline, in the device's own format. Kernels with equal code share a pipeline.
  std::string code;
  std::vector<Binding> bindings;
  /// One 32-bit word each: an F32's bits, or an integer's low bits. They may be read as vec4s, so pad to 16 bytes.
  /// On a GPU the first is the number of the dispatch's first workgroup: 0, unless the kernel runs in slices.
  Exprs uniforms;
  /// How many workgroups to run, or on a CPU how many threads may share it; zero means none. See grid_of.
  Expr workgroups;
  /// As plan::work_of.
  Expr work = 0;
  /// As plan::Kernel::repeat.
  Counter repeat;
};

struct CodeGenerator {
  /// For one of plan::dispatches_of.
  /// `threads` is how many of the host's a run may take. Of the plan, only the element types of buffers may matter.
  CompiledKernel (*generate)(const plan::Plan& plan, std::span<const plan::Kernel> kernels, int threads);
  /// Code that copies rows from binding 1 to binding 2. Its uniforms are the number of rows, and in words their length
  /// and both strides.
  std::string (*copy_rows)();
};

struct Grid {
  uint32_t x = 0;
  uint32_t y = 0;
};

/// Kernels count their workgroups as `x + y * kGridWidth`, and idle if that is past their count.
constexpr int64_t kGridWidth = 32768;
inline Grid grid_of(int64_t workgroups) {
  return {static_cast<uint32_t>(workgroups < kGridWidth ? workgroups : kGridWidth),
          static_cast<uint32_t>((workgroups + kGridWidth - 1) / kGridWidth)};
}

}  // namespace kiln::backend
