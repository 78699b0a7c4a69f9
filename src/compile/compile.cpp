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

template <class Action>
Step at_once(Action action) {
  return [=] {
    action();
    return true;
  };
}

// `begin` is called at the first step, when the passes before it have run.
template <class Result, class Begin>
Step in_steps(Result& result, Begin begin) {
  return [&result, begin, pass = Stepwise<Result>()]() mutable {
    if (!pass) pass = begin();
    std::optional<Result> made = pass();
    if (!made) return false;
    result = std::move(*made);
    pass = nullptr;
    return true;
  };
}

Steps lowering_steps(Compilation& compilation, plan::Plan& plan) {
  const auto kernels = std::make_shared<Kernels>();
  Steps steps;
  for (const auto pass : kGraphPasses) steps.push_back(at_once([&compilation, pass] { pass(compilation); }));
  steps.push_back(in_steps(*kernels, [&compilation] { return fuse_kernels(compilation); }));
  if (!compilation.target.is_cpu)
    steps.push_back(at_once([&compilation, kernels] { fuse_statistics(compilation, kernels->each_run); }));
  steps.push_back(in_steps(plan, [&compilation, kernels] { return assign_buffers(compilation, std::move(*kernels)); }));
  return steps;
}

}  // namespace

plan::Plan lower(Compilation& compilation) {
  plan::Plan plan;
  for (const Step& step : lowering_steps(compilation, plan)) {
    while (!step()) {
    }
  }
  return plan;
}

Steps compile(graph::Graph& graph, const plan::Target& target, plan::Plan& plan, bool is_last_segment) {
  const auto compilation = std::make_shared<Compilation>(graph, target, is_last_segment);
  Steps steps = lowering_steps(*compilation, plan);
  steps.push_back(at_once([=, &plan] { split_buffers(*compilation, plan); }));
  if (!target.is_cpu) steps.push_back(at_once([=, &plan] { schedule_kernels(*compilation, plan); }));
  steps.push_back(at_once([=, &plan] {
    plan_memory(*compilation, plan);
    plan.refusals = std::move(compilation->refusals);
  }));
  return steps;
}

}  // namespace kiln::compile
