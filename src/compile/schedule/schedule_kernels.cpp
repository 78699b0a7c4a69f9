#include <algorithm>

#include "base/error.h"
#include "compile/passes.h"
#include "compile/schedule/candidates.h"
#include "compile/schedule/thread_mapping.h"

namespace kiln::compile {
namespace {

using plan::Kernel;

void map_threads(const Compilation& compilation, Kernel& kernel) {
  if (kernel.kind == plan::KernelKind::Elementwise) {
    map_elementwise(compilation.profile(), compilation.plan, kernel);
    kernel.mapping.uses_subgroups = !kernel.loops.empty() && compilation.target.features.subgroups;
  } else if (is_sorting(kernel)) {
    map_sort(compilation, kernel);
  } else if (kernel.kind != plan::KernelKind::Recurrence) {
    map_scan(compilation, kernel);
  }
}

/// The profile's own, unless a test has forced another or tuning has found one.
Winner winner_for(const Target& target, const std::string& size_class) {
  const std::string& forced = target.options.schedule;
  if (forced.empty()) return find_winner(target, size_class).value_or(Winner{std::string(target.profile->name)});
  const std::vector<std::string_view> names = candidate_names(target);
  if (std::ranges::count(names, forced) == 0)
    fail("expected one of the schedules ", join(names, ", "), ", got \"", forced, '"');
  return {forced};
}

void schedule_kernel(Compilation& compilation, Kernel& kernel, std::vector<Kernel>& kernels) {
  if (!is_tunable(kernel)) return map_threads(compilation, kernels.emplace_back(std::move(kernel)));
  Schedule schedule;
  if (&kernels == &compilation.plan.load_kernels) {
    // They have no scratch memory to split into.
    schedule = choose_schedule(compilation, kernel, compilation.profile().name);
    schedule.splits = 1;
  } else {
    const std::string size_class = size_class_of(compilation, kernel);
    const Winner winner = winner_for(compilation.target, size_class);
    schedule = choose_schedule(compilation, kernel, winner.schedule);
    kernel.tunable = std::make_shared<plan::Tunable>(kernel, size_class, winner);
  }
  apply_schedule(compilation, compilation.plan, std::move(kernel), schedule, kernels);
}

}  // namespace

Task<> schedule_kernels(Compilation& compilation) {
  if (!compilation.profile().has_workgroups) co_return;
  for (std::vector<Kernel>* kernels : {&compilation.plan.load_kernels, &compilation.plan.kernels}) {
    for (Kernel& kernel : std::exchange(*kernels, {})) {
      co_await Yield();
      schedule_kernel(compilation, kernel, *kernels);
    }
  }
}

}  // namespace kiln::compile
