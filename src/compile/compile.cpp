#include "compile/compile.h"

#include <algorithm>

#include "base/error.h"
#include "compile/inspect.h"
#include "compile/passes.h"

namespace kiln::compile {
namespace {

/// One that takes long on a large model is a Task, so that a page gets its thread back meanwhile.
struct Pass {
  constexpr Pass(std::string_view name, void (*run)(Compilation&)) : name(name), run(run) {}
  constexpr Pass(std::string_view name, Task<> (*start)(Compilation&)) : name(name), start(start) {}

  std::string_view name;
  void (*run)(Compilation&) = nullptr;
  Task<> (*start)(Compilation&) = nullptr;
};

void leave_as_traced(Compilation& /*compilation*/) {}

constexpr Pass kPasses[] = {
    {"trace", leave_as_traced},
    {"copy_outputs", copy_outputs},
    // Before folding, which would dequantise small weights.
    {"byte_products", byte_products},
    // These two come early, while the ids of constants are still in the order that the reference evaluator needs.
    {"fold_scales", fold_scales},
    {"fold_constants", fold_constants},
    // Before unrolling, which would take a softmax over a few keys apart.
    {"recognise_attention", recognise_attention},
    // After it, so that queries stay whole and their projection stays joined to those of keys and values.
    {"narrow_rows", narrow_rows},
    {"expand_sorts", expand_sorts},
    {"unroll_reductions", unroll_reductions},
    {"factor_scales", factor_scales},
    {"fast_convolutions", fast_convolutions},
    {"pack_weights", pack_weights},
    {"share_tables", share_tables},
    {"grow_caches", grow_caches},
    {"place_parts", place_parts},
    {"inline_maps", inline_maps},
    // From here on, a formula shows everything between it and the buffers it reads.
    {"defer_cache_writes", defer_cache_writes},
    {"split_reduce_axes", split_reduce_axes},
    {"split_moments", split_moments},
    {"choose_layouts", choose_layouts},
    {"split_long_reductions", split_long_reductions},
    // From here on, passes work on the plan.
    {"fuse_kernels", fuse_kernels},
    {"fuse_loops", fuse_loops},
    {"fuse_statistics", fuse_statistics},
    {"assign_buffers", assign_buffers},
    {"split_buffers", split_buffers},
    {"schedule_kernels", schedule_kernels},
    {"fold_parts", fold_parts},
    {"join_branches", join_branches},
    {"plan_memory", plan_memory},
};

// No page can ask for this, so the browser build leaves it out.
void inspect_after([[maybe_unused]] const Pass& pass, [[maybe_unused]] Compilation& compilation) {
#ifndef __EMSCRIPTEN__
  const DeviceOptions& options = compilation.target.options;
  if (options.verify_passes) verify(compilation, pass.name);
  if (!options.on_dump) return;
  if (pass.name == options.dump_after) options.on_dump(describe(compilation));
  if (std::ranges::count(kPasses, options.dump_after, &Pass::name) > 0) return;
  std::vector<std::string_view> names;
  for (const Pass& known : kPasses) names.push_back(known.name);
  fail("expected one of the passes ", join(names, ", "), ", got \"", options.dump_after, '"');
#endif
}

}  // namespace

Task<> for_each(std::span<const int> ids, FunctionRef<void(int id)> visitor) {
  constexpr size_t kTensorsBetweenYields = 16;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (i % kTensorsBetweenYields == 0) co_await Yield();
    visitor(ids[i]);
  }
}

Task<> run_passes(Compilation& compilation, std::string_view last) {
  for (const Pass& pass : kPasses) {
    co_await Yield();
    if (pass.run != nullptr) {
      pass.run(compilation);
    } else {
      co_await pass.start(compilation);
    }
    inspect_after(pass, compilation);
    if (pass.name == last) break;
  }
}

Task<plan::Plan> compile(graph::Graph& graph, Target target, bool is_last_segment) {
  Compilation compilation{graph, std::move(target), is_last_segment};
  co_await run_passes(compilation);
  co_return std::move(compilation.plan);
}

}  // namespace kiln::compile
