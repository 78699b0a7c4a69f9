#include "compile/passes.h"
#include "compile/schedule/split_reduction.h"
#include "compile/schedule/thread_mapping.h"
#include "compile/schedule/tiles.h"

namespace kiln::compile {
namespace {

using plan::Kernel;
using plan::KernelKind;

// Returns how many ways to split the reduction.
int schedule(const Compilation& compilation, const plan::Plan& plan, Kernel& kernel) {
  switch (kernel.kind) {
    case KernelKind::Elementwise: map_elementwise(compilation.profile(), plan, kernel); return 1;
    case KernelKind::Rows: return map_rows(compilation, kernel);
    case KernelKind::Scan:
    case KernelKind::Suppress: map_scan(compilation, kernel); return 1;
    default: break;
  }
  const Tiling tiling = choose_tiling(compilation, kernel);
  kernel.tile = tiling.tile;
  // Splitting parts the epilogue from the statistics, and needs bindings of its own.
  const bool can_split = kernel.loops.size() == 1 && buffers_of(kernel).size() < compilation.target.max_bindings;
  return can_split ? tiling.splits : 1;
}

}  // namespace

void schedule_kernels(Compilation& compilation) {
  plan::Plan& plan = compilation.plan;
  if (!compilation.profile().has_workgroups) return;
  // Load kernels have no scratch memory to split into.
  for (Kernel& kernel : plan.load_kernels) schedule(compilation, plan, kernel);
  for (Kernel& kernel : std::exchange(plan.kernels, {})) {
    int splits = schedule(compilation, plan, kernel);
    if (splits > 1 && !has_room_for_parts(compilation, kernel, splits)) splits = 1;
    Kernel rest = splits > 1 ? split_reduction(compilation, plan, kernel, splits) : Kernel{};
    plan.kernels.push_back(std::move(kernel));
    if (splits > 1) plan.kernels.push_back(std::move(rest));
  }
}

}  // namespace kiln::compile
