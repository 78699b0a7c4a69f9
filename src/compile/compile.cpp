#include "compile/compile.h"

#include "compile/passes.h"

namespace kiln::compile {
namespace {

// An output's buffer is the caller's, so a weight, or flags that are kept a word each, must be copied into it.
void copy_odd_outputs(Unit& unit) {
  for (int& output : unit.graph.outputs) {
    const Kind kind = unit.graph[output].kind;
    if (kind == Kind::Constant || kind == Kind::Suppress) output = unit.copy_of(output);
  }
}

}  // namespace

plan::Plan lower(Unit& unit) {
  copy_odd_outputs(unit);
  // These two come first, while ids are still in the order that the reference evaluator needs.
  fold_scales(unit);
  fold_constants(unit);
  // Before unrolling, which would take a softmax over a few keys apart.
  recognise_attention(unit);
  expand_sorts(unit);
  unroll_reductions(unit);
  shorten_convolutions(unit);
  pack_weights(unit);
  share_tables(unit);
  grow_caches(unit);
  place_parts(unit);
  inline_maps(unit);
  // From here on, a formula shows everything between it and the buffers it reads.
  split_steps(unit);
  choose_layouts(unit);
  Kernels kernels = fuse_kernels(unit);
  fuse_statistics(unit, kernels.each_run);
  return assign_buffers(unit, std::move(kernels));
}

plan::Plan compile(graph::Graph& graph, const plan::Target& target) {
  Unit unit{graph, target};
  plan::Plan plan = lower(unit);
  split_buffers(unit, plan);
  schedule_kernels(unit, plan);
  plan_memory(unit, plan);
  plan.refusals = std::move(unit.refusals);
  return plan;
}

}  // namespace kiln::compile
