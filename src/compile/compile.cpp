#include "compile/compile.h"

#include <array>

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

constexpr std::array kGraphPasses{
    copy_odd_outputs,
    // These two come first, while ids are still in the order that the reference evaluator needs.
    fold_scales,
    fold_constants,
    // Before unrolling, which would take a softmax over a few keys apart.
    recognise_attention,
    expand_sorts,
    unroll_reductions,
    shorten_convolutions,
    pack_weights,
    share_tables,
    grow_caches,
    place_parts,
    inline_maps,
    // From here on, a formula shows everything between it and the buffers it reads.
    split_steps,
    choose_layouts,
};

Kernels form_kernels(Unit& unit) {
  Kernels kernels = fuse_kernels(unit);
  if (!unit.target.is_cpu) fuse_statistics(unit, kernels.each_run);
  return kernels;
}

}  // namespace

plan::Plan lower(Unit& unit) {
  for (const auto pass : kGraphPasses) pass(unit);
  return assign_buffers(unit, form_kernels(unit));
}

Steps compile(graph::Graph& graph, const plan::Target& target, plan::Plan& plan) {
  const auto unit = std::make_shared<Unit>(graph, target);
  const auto kernels = std::make_shared<Kernels>();
  Steps steps;
  for (const auto pass : kGraphPasses) steps.emplace_back([=] { pass(*unit); });
  steps.emplace_back([=] { *kernels = form_kernels(*unit); });
  steps.emplace_back([=, &plan] { plan = assign_buffers(*unit, std::move(*kernels)); });
  steps.emplace_back([=, &plan] { split_buffers(*unit, plan); });
  steps.emplace_back([=, &plan] {
    if (!unit->target.is_cpu) schedule_kernels(*unit, plan);
  });
  steps.emplace_back([=, &plan] {
    plan_memory(*unit, plan);
    plan.refusals = std::move(unit->refusals);
  });
  return steps;
}

}  // namespace kiln::compile
