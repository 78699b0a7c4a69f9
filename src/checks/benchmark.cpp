#include "checks/benchmark.h"

#include "base/text.h"
#include "checks/comparison.h"
#include "checks/feed.h"
#include "checks/statistics.h"

namespace kiln::checks {
namespace {

/// The first run, and those that let pools and clocks settle.
constexpr int kUnsteadyRuns = 4;

/// FNV-1a.
std::string fingerprint_of(const Report& report) {
  uint64_t hash = 0xcbf29ce484222325;
  const auto add = [&](std::string_view text) {
    for (const char letter : text) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
  };
  add(report.adapter ? report.adapter->name : report.backend);
  for (const Report::Kernel& kernel : report.kernels) add(kernel.wgsl);
  return cat(hash);
}

/// In milliseconds, for each run.
struct Samples {
  /// Until its work is submitted.
  std::vector<double> submits;
  /// Until its outputs, but for the state, are on the host.
  std::vector<double> wholes;
};

Task<Tensors> time_run(const Session& session, Feed& feed, const Tensors& inputs, host::Clock now, Samples& samples) {
  const double start = now();
  Tensors outputs = co_await run(session, inputs, samples.wholes.size());
  samples.submits.push_back(now() - start);
  feed.take_state(outputs);
  Tensors wanted;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!feed.is_state(i)) wanted.push_back(outputs[i]);
  }
  // With nothing on the GPU to read, only this shows that it has finished.
  const std::optional<Device>& device = Access::state(session).device;
  if (device && std::ranges::all_of(wanted, [](const Tensor& tensor) { return live_of(tensor).host != nullptr; }))
    co_await work_done(runtime::context_of(*device).device);
  const Tensors copies = co_await read(wanted);
  samples.wholes.push_back(now() - start);
  co_return outputs;
}

Benchmark summarise(const Session& session, const Samples& samples, Benchmark::Times times, Verification& check) {
  Benchmark result;
  result.report = session.report();
  result.fingerprint = fingerprint_of(session.report({.sources = true}));
  if (check.frames > 0) {
    check.summary = summary_of(check);
    result.check = check;
  }
  if (!check.passed) return result;

  const std::vector<double> steady(samples.wholes.begin() + kUnsteadyRuns, samples.wholes.end());
  times.runs = static_cast<int>(steady.size());
  times.first_run_ms = samples.wholes.front();
  times.cold_start_ms = times.device_ms + times.create_ms + times.first_run_ms;
  times.median_ms = median(steady);
  times.p95_ms = percentile(steady, 0.95);
  times.submit_ms = median({samples.submits.begin() + kUnsteadyRuns, samples.submits.end()});
  result.times = times;
  return result;
}

}  // namespace

Task<Benchmark> benchmark(Session session, Trial trial, bool check, Benchmark::Times loading, host::Clock now) {
  struct Kept {
    int number = 0;
    Tensors inputs;
    Tensors outputs;
  };
  Feed feed(session, std::move(trial));
  const int last = kUnsteadyRuns + feed.trial().runs.value_or(kTimedRuns) - 1;
  Samples samples;
  std::vector<Kept> kept;
  for (int number = 0; number <= last; ++number) {
    const Tensors inputs = feed.inputs(number);
    const Tensors outputs = co_await time_run(session, feed, inputs, now, samples);
    if (!check || !Access::state(session).device || (number > 0 && number < last)) continue;
    kept.push_back({number, inputs});
    kept.back().outputs = co_await read(outputs);
  }

  Judge judge(session, Access::state(session).program());
  Verification verification;
  for (const Kept& run : kept) co_await judge.check(feed.trial(), run.number, run.inputs, run.outputs, verification);
  co_return summarise(session, samples, loading, verification);
}

}  // namespace kiln::checks
