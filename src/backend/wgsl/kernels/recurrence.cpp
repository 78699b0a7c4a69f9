#include <bit>

#include "backend/wgsl/kernels/generators.h"
#include "backend/wgsl/kernels/product_walks.h"

namespace kiln::wgsl {
namespace {

constexpr std::string_view kRecurrence =
#include "wgsl/recurrence.inc"
    ;
constexpr std::string_view kStage =
#include "wgsl/recurrence_stage.inc"
    ;

/// One thread adds up the slices of a sum.
constexpr int kMostSlices = 16;

}  // namespace

CompiledKernel recurrence(Module& module, const plan::Kernel& kernel) {
  const plan::Loop& steps = kernel.loops[0];
  const int threads = kernel.mapping.threads;
  std::string hooks;
  std::string stages;
  for (size_t number = 1; number < kernel.loops.size(); ++number) {
    const plan::Loop& stage = kernel.loops[number];
    // Without a sum, more threads shorten the step.
    const int width = stage.reducer ? 4 : 1;
    const Walk points(stage.axes, lane_var(width));
    const auto hook = [&](std::string_view name) {
      Hook made(module, name, width);
      made.parameter("step", Walk(steps.reduce_axes));
      made.parameter("row", Walk(kernel.axes));
      made.parameter("at", points);
      return made;
    };
    const std::string store_name = cat("store", number);
    Hook store = hook(store_name);
    int across = threads;
    Expr stretches = 0;
    if (stage.reducer) {
      const auto most = static_cast<unsigned>(std::min<int64_t>(points.count()->range.max, threads));
      across = std::max(static_cast<int>(std::bit_ceil(most)), threads / kMostSlices);
      stretches = stretches_of(stage, kernel.tile.depth).count();
      hooks += multiply_stretch(hook(cat("multiply", number)), stage, kernel.tile.depth);
      if (stage.holds_weights) {
        hooks += cat("var<private> held: array<vec4f, ", 4 * kernel.tile.depth, ">;\n\n");
        hooks += multiply_stretch(hook("hold"), stage, kernel.tile.depth, Held::Written);
        hooks += multiply_stretch(hook("multiply_held"), stage, kernel.tile.depth, Held::Read);
      }
      store.result_parameter("result", stage.result, width);
    }
    hooks += store.storing(stage.stores, points.along());
    stages += expand_template(kStage, {{"number", cat(number)},
                                       {"has_sum", cat(width - 1)},
                                       {"holds", stage.holds_weights ? "1" : "0"},
                                       {"across", cat(across)},
                                       {"slices", cat(threads / across)},
                                       {"points", module.uniform(points.count())},
                                       {"turns", module.uniform(ceil_div(points.count(), across))},
                                       {"k", module.uniform(stretches)},
                                       {"k_turns", module.uniform(ceil_div(stretches, threads / across))}});
  }
  stages.pop_back();
  const Expr rows = Walk(kernel.axes).count();
  const Fields fields{{"entry", Module::entry(threads)},       {"threads", cat(threads)},
                      {"rows", module.uniform(rows)},          {"first", module.uniform(steps.terms[0])},
                      {"end", module.uniform(steps.terms[1])}, {"stages", stages}};
  return module.finish(hooks + expand_template(kRecurrence, fields), rows);
}

}  // namespace kiln::wgsl
