#include "compile/compile.h"

#include <array>

#include "compile/passes.h"

namespace kiln::compile {
namespace {

// An output's buffer is the caller's, so a weight, or flags that are kept a word each, must be copied into it.
void copy_odd_outputs(Compilation& compilation) {
  for (int& output : compilation.graph.outputs) {
    const Kind kind = compilation.graph[output].kind;
    if (kind == Kind::Constant || kind == Kind::Suppress) output = compilation.copy_of(output);
  }
}

constexpr std::array kGraphPasses{
    copy_odd_outputs,
    // These two come first, while ids are still in the order that the reference evaluator needs.
    fold_scales,
    fold_constants,
    // Before unrolling, which would take a softmax over a few keys apart.
    recognise_attention,
    expand_sorts,
    unroll_reductions,
    factor_scales,
    fast_convolutions,
    pack_weights,
    share_tables,
    grow_caches,
    place_parts,
    inline_maps,
    // From here on, a formula shows everything between it and the buffers it reads.
    split_reduce_axes,
    choose_layouts,
};

}  // namespace

Task<plan::Plan> lower(Compilation& compilation) {
  for (const auto pass : kGraphPasses) {
    co_await Yield();
    pass(compilation);
  }
  Kernels kernels = co_await fuse_kernels(compilation);
  co_await Yield();
  fuse_statistics(compilation, kernels.each_run);
  co_return co_await assign_buffers(compilation, std::move(kernels));
}

Task<plan::Plan> compile(graph::Graph& graph, Target target, bool is_last_segment) {
  Compilation compilation{graph, target, is_last_segment};
  plan::Plan plan = co_await lower(compilation);
  co_await Yield();
  split_buffers(compilation, plan);
  co_await Yield();
  schedule_kernels(compilation, plan);
  co_await Yield();
  plan_memory(compilation, plan);
  plan.refusals = std::move(compilation.refusals);
  co_return plan;
}

}  // namespace kiln::compile
