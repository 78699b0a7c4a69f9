#include "tune/tune.h"

#include <algorithm>

#include "base/error.h"
#include "tune/tuner.h"

namespace kiln::tune {
namespace {

/// The GPU's time that a plan's runs take before it is tuned.
constexpr double kTriggerMs = 3000;
// Without overtime, a slow GPU would give up its heaviest class on every visit.
constexpr Tuner::Settings kInBackground{.budget_ms = 3000, .overtime_ms = 7000, .in_background = true};

/// One that has run only once or twice may never run again, and somebody is still waiting for its first results.
constexpr int kLeastRuns = 3;

double work_of_latest_run(const exec::Executable& executable) {
  const exec::KernelList& kernels = executable.kernels();
  double work = 0;
  for (int kernel = 0; kernel < kernels.size(); ++kernel)
    work += (kernels.work(kernel) + kDispatchWork) * static_cast<double>(executable.steps(kernel));
  return work;
}

// A step at a time, so that a plan for new sizes need not wait for all of them.
Task<> keep_tuning(Session::State& session, std::unique_ptr<Tuner> tuner) {
  co_await tuner->step();
  if (!tuner->is_done()) session.background.push_back(keep_tuning(session, std::move(tuner)));
}

std::vector<runtime::SegmentRef> all_plans(const Session::State& session) {
  std::vector<runtime::SegmentRef> all;
  const auto add = [&](const runtime::PlanCache& cache) {
    for (const auto& [position, segments] : cache.segments) all.insert(all.end(), segments.begin(), segments.end());
  };
  add(*session.plans);
  for (const auto& [choice, cache] : session.partial_plans) add(*cache);
  return all;
}

}  // namespace

Task<Tuning> tune(Session session, TuneOptions options) {
  require(options.budget_ms >= 0, "expected a budget from 0 ms up, got ", options.budget_ms);
  Session::State& state = runtime::Access::state(session);
  if (state.backend() != Backend::Gpu) co_return Tuning{};
  const std::vector<runtime::SegmentRef> plans = all_plans(state);
  require(!plans.empty(), "there is nothing to tune yet: a model with dynamic sizes has to run first");
  Tuner tuner(state, {.budget_ms = options.budget_ms});
  for (const runtime::SegmentRef& segment : plans) tuner.add(segment);
  while (!tuner.is_done()) co_await tuner.step();
  co_return tuner.take_result();
}

void after_run(Session::State& session, const std::vector<runtime::SegmentRef>& segments) {
  if (session.backend() != Backend::Gpu) return;
  exec::Context& context = runtime::context_of(*session.device);
  ++context.runs;
  for (const runtime::SegmentRef& segment : segments) {
    if (++segment->runs == 1) segment->first_run_at = context.device->now();
    // Where memory has run short, none is to be spared.
    if (!session.tunes || segment->is_tuned || !segment->executable || segment->saves_memory) continue;
    // Runs are not timed, so this goes by their work. On a fast GPU, short ones seem to take longer than has passed.
    segment->work += work_of_latest_run(*segment->executable);
    const double gpu_ms = std::min(exec::Pacer(context, session.throughput).expected_ms(segment->work),
                                   context.device->now() - segment->first_run_at);
    // Two at once would spoil each other's times.
    if (segment->runs < kLeastRuns || gpu_ms < kTriggerMs || context.tuners > 0) continue;
    auto tuner = std::make_unique<Tuner>(session, kInBackground);
    tuner->add(segment);
    session.background.push_back(keep_tuning(session, std::move(tuner)));
  }
}

}  // namespace kiln::tune
