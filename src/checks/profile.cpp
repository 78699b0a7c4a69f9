#include "checks/profile.h"

#include <numeric>

#include "base/error.h"
#include "checks/feed.h"
#include "checks/statistics.h"
#include "runtime/transfer.h"

namespace kiln::checks {
namespace {

constexpr int kTransferRuns = 5;
// Browsers round timestamps to 65 or 100 microseconds. The mean of many such differences is still right.
constexpr int64_t kCoarseNanoseconds = 50'000;
constexpr int kCoarseRunFactor = 10;

/// For each kernel, its nanoseconds in each run.
using Samples = std::vector<std::vector<double>>;

exec::Context& context_of(const Session& session) {
  const std::optional<Device>& device = Access::state(session).device;
  if (!device) fail("only the GPU and CPU back ends can be profiled");
  return runtime::context_of(*device);
}

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

std::string operators_of(const Report::Kernel& kernel) {
  constexpr size_t kNamed = 4;
  std::vector<std::string> types;
  for (const std::string& node : kernel.nodes) {
    const std::string type = node.substr(0, node.find(' '));
    if (std::find(types.begin(), types.end(), type) == types.end()) types.push_back(type);
  }
  if (types.size() > kNamed) {
    types.resize(kNamed);
    types.emplace_back("...");
  }
  return join(types, "+");
}

std::vector<Profile::Total> totals_by(const Profile& profile, std::string (*name_of)(const Report::Kernel&)) {
  std::map<std::string, Profile::Total> by_name;
  for (size_t i = 0; i < profile.kernels.size(); ++i) {
    Profile::Total& total = by_name[name_of(profile.report.kernels[i])];
    ++total.calls;
    total.ms += profile.kernels[i].ms;
  }
  std::vector<Profile::Total> totals;
  for (const auto& [name, total] : by_name) {
    const auto faster =
        std::find_if(totals.begin(), totals.end(), [&](const Profile::Total& other) { return other.ms < total.ms; });
    totals.insert(faster, {name, total.calls, total.ms, ratio(total.ms, profile.total_ms)});
  }
  return totals;
}

/// Numbered as in the report: in the order of first use.
std::vector<double> compile_times(const Session::State& session, host::Device& device) {
  std::vector<host::PipelineId> seen;
  std::vector<double> times;
  for (const runtime::SegmentRef& segment : session.latest) {
    for (int i = 0; segment->executable && i < segment->executable->kernels().size(); ++i) {
      const host::PipelineId id = segment->executable->kernels().pipeline(i).id;
      if (std::find(seen.begin(), seen.end(), id) == seen.end())
        times.push_back(device.compile_ms(seen.emplace_back(id)));
    }
  }
  return times;
}

Waits start_transfer(exec::Context& context, const Tensor& tensor, bool is_upload) {
  onnx::LiveTensor copy = live_of(tensor);
  if (is_upload) {
    runtime::upload(context, copy);
    return work_done(context.device);
  }
  Waits waits;
  runtime::read_back(waits, copy);
  return waits;
}

Task<> time_transfer(exec::Context& context, const ValueInfo& value, const Tensor& tensor, bool is_upload,
                     host::Clock now, Profile& profile) {
  std::vector<double> times;
  for (int i = 0; i < kTransferRuns; ++i) {
    co_await work_done(context.device);
    const double start = now();
    co_await start_transfer(context, tensor, is_upload);
    times.push_back(now() - start);
  }
  profile.transfers.push_back({value.name, is_upload, tensor.byte_size(), median(times)});
}

/// Runs the session once, and times moving what a run takes and gives.
Task<> time_transfers(const Session& session, Feed& feed, host::Clock now, Profile& profile) {
  exec::Context& context = context_of(session);
  const Tensors outputs = co_await run(session, feed.inputs(0), 0);
  feed.take_state(outputs);
  const Tensors inputs = feed.inputs(1);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].on_gpu()) co_await time_transfer(context, session.inputs()[i], inputs[i], true, now, profile);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (live_of(outputs[i]).host || feed.is_state(i)) continue;
    co_await time_transfer(context, session.outputs()[i], outputs[i], false, now, profile);
  }
}

void summarise(const Session& session, Samples& samples, Profile& profile) {
  profile.report = session.report();
  profile.compile_ms = compile_times(Access::state(session), *context_of(session).device);
  samples.resize(std::min(samples.size(), profile.report.kernels.size()));
  for (const std::vector<double>& times : samples) {
    const Report::Kernel& kernel = profile.report.kernels[profile.kernels.size()];
    const double mean = std::accumulate(times.begin(), times.end(), 0.0) / static_cast<double>(times.size());
    const double nanoseconds = profile.coarse ? mean : median(times);
    profile.kernels.push_back({.ms = nanoseconds / 1e6,
                               .gflop_per_s = ratio(static_cast<double>(kernel.flops), nanoseconds),
                               .gb_per_s = ratio(static_cast<double>(kernel.bytes), nanoseconds)});
    profile.total_ms += nanoseconds / 1e6;
  }
  profile.by_kind = totals_by(profile, [](const Report::Kernel& kernel) { return kernel.kind; });
  profile.by_operators = totals_by(profile, operators_of);
}

}  // namespace

Task<Profile> profile(Session session, Trial trial, host::Clock now) {
  const std::vector<std::string>& features = context_of(session).device->info().features;
  Feed feed(session, std::move(trial));
  Profile result;
  result.timestamps = std::find(features.begin(), features.end(), "timestamp-query") != features.end();
  co_await time_transfers(session, feed, now, result);

  const int64_t runs = result.timestamps ? feed.trial().runs.value_or(kTimedRuns) : 0;
  Samples samples;
  int64_t tick = 0;  // what divides them all
  for (int run = 1; run <= (result.coarse ? kCoarseRunFactor * runs : runs); ++run) {
    const runtime::RunResult timed = co_await runtime::run(session, feed.inputs(run), {.is_timed = true});
    feed.take_state(timed.outputs);
    // A model with branches may run other kernels each time, and the report describes the last run.
    if (timed.nanoseconds.size() != samples.size()) samples.assign(timed.nanoseconds.size(), {});
    for (size_t i = 0; i < samples.size(); ++i)
      tick = std::gcd(tick, static_cast<int64_t>(samples[i].emplace_back(timed.nanoseconds[i])));
    const bool has_evidence = !samples.empty() && run > 2;
    result.coarse = has_evidence && (tick == 0 || tick >= kCoarseNanoseconds);
  }
  summarise(session, samples, result);
  co_return result;
}

}  // namespace kiln::checks
