// Verifying, profiling and benchmarking, for callers that can block.
#include <chrono>
#include <filesystem>
#include <fstream>

#include "api/guard.h"
#include "checks/benchmark.h"
#include "checks/profile.h"
#include "checks/statistics.h"
#include "checks/verify.h"
#include "kiln/exports.h"
#include "runtime/driver.h"

namespace kiln {
namespace {

constexpr int kProcessingRuns = 3;

double now() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double median_ms(const std::function<void()>& action, int runs) {
  std::vector<double> times;
  for (int run = 0; run < runs; ++run) {
    const double start = now();
    action();
    times.push_back(now() - start);
  }
  return checks::median(times);
}

/// Whether the fingerprint is new, if it could be recorded.
std::optional<bool> record(const std::filesystem::path& folder, const std::string& fingerprint) {
  std::error_code error;
  if (std::filesystem::exists(folder / fingerprint, error)) return false;
  std::filesystem::create_directories(folder, error);
  return std::ofstream(folder / fingerprint) ? std::optional(true) : std::nullopt;
}

/// Leaves a device that cannot be opened to the session's fallbacks, if it has any.
void open_device(SessionOptions& options, const DeviceOptions& device) {
  try {
    if (options.backend == Backend::Gpu && !options.device) options.device = Device::open(device);
  } catch (const Error&) {
    if (options.fallbacks.empty()) throw;
  }
}

NamedTensors read_outputs(const Session& session, const Trial& trial) {
  NamedTensors outputs = session.run(first_inputs(session, trial));
  for (const auto& [name, output] : outputs) output.data();
  return outputs;
}

}  // namespace

NamedTensors first_inputs(const Session& session, const Trial& trial) {
  NamedTensors inputs = trial.frames.empty() ? NamedTensors() : trial.frames.front();
  for (const ValueInfo& input : session.inputs()) {
    if (!inputs.contains(input.name)) inputs.emplace(input.name, seeded_tensor(input, trial.seed));
  }
  return inputs;
}

Verification Session::verify(const Trial& trial) const {
  return runtime::finish(*this, checks::verify(api::active(*this), trial), trial.is_aborted);
}

Profile Session::profile(const Trial& trial) const {
  return runtime::finish(*this, checks::profile(api::active(*this), trial, now), trial.is_aborted);
}

Benchmark benchmark(const std::string& path, const BenchmarkOptions& options) {
  Benchmark::Times times;
  SessionOptions settings = options.session;
  settings.tune = options.tuned;
  times.device_ms = median_ms([&] { open_device(settings, options.device); }, 1);
  const double start = now();
  const Session session = Session::from_file(path, settings);
  times.create_ms = now() - start;

  Trial trial = options.trial;
  if (options.preprocess) {
    times.preprocess_ms = median_ms([&] { trial.frames = {options.preprocess(session)}; }, kProcessingRuns);
  }
  Benchmark result = runtime::finish(session, checks::benchmark(api::active(session), trial, options.check, times, now),
                                     trial.is_aborted);
  if (options.postprocess && result.times) {
    const NamedTensors outputs = read_outputs(session, trial);
    result.times->postprocess_ms = median_ms([&] { options.postprocess(outputs); }, kProcessingRuns);
  }
  if (!options.history.empty() && result.report.adapter)
    result.first_ever = record(options.history, result.fingerprint);
  return result;
}

}  // namespace kiln
