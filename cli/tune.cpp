#include "json.h"
#include "setup.h"
#include "terminal.h"

namespace kiln::cli {
namespace {

void print_tuning(const Tuning& tuning) {
  if (!tuning.classes.empty()) print("kernels  before ms   after ms  size class, heaviest node, candidates");
  for (const auto& [name, kernels, node, before_ms, after_ms, candidates] : tuning.classes) {
    print(format("%7d %10.4f %10.4f  ", kernels, before_ms, after_ms) + name + ", " + node);
    for (const auto& [schedule, ms, workgroups, outcome] : candidates)
      print(format("%32s%-12s %10.4f ms  %s", "", schedule.c_str(), ms, name_of(outcome)));
  }
  print(format("size classes: %zu, and %d left; their time: %.4f ms before, %.4f ms after; tuning took %.1f s",
               tuning.classes.size(), tuning.classes_left, tuning.before_ms, tuning.after_ms, tuning.ms / 1000));
}

}  // namespace

int tune(const Options& options) {
  const Session session = load(options);
  run_once(options, session);
  const Tuning tuning = session.tune({.budget_ms = 1000 * options.budget_seconds});
  if (options.json) {
    print_json(to_json(tuning));
  } else {
    print(backend_line(session.report()));
    print_tuning(tuning);
  }
  return 0;
}

}  // namespace kiln::cli
