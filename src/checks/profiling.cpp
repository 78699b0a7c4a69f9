#include "checks/profiling.h"

#include <numeric>

#include "base/error.h"
#include "checks/statistics.h"
#include "runtime/running.h"
#include "runtime/transfer.h"

namespace kiln::runtime {
namespace {

constexpr int kTransferRuns = 5;
// Browsers round timestamps to 65 or 100 microseconds. The mean of many such differences is still right.
constexpr int64_t kCoarseNanoseconds = 50'000;
constexpr int kCoarseRunFactor = 10;

Device device_of(const Session& session) {
  const std::optional<Device>& device = Access::state(session).device;
  if (!device) fail("only the GPU and CPU back ends can be profiled");
  return *device;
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
  for (const SegmentRef& stage : session.latest) {
    for (int i = 0; stage->executable && i < stage->executable->kernels().size(); ++i) {
      const host::PipelineId id = stage->executable->kernels().pipeline(i).id;
      if (std::find(seen.begin(), seen.end(), id) == seen.end())
        times.push_back(device.compile_ms(seen.emplace_back(id)));
    }
  }
  return times;
}

}  // namespace

Profiling::Profiling(const Session& session, Trial trial, host::Clock now)
    : session_(session), device_(device_of(session)), feed_(session, std::move(trial)), now_(now) {
  const std::vector<std::string>& features = device_.adapter().features;
  result_.timestamps = std::find(features.begin(), features.end(), "timestamp-query") != features.end();
  run(session_, feed_.inputs(0), 0, [this](const Tensors& outputs) {
    feed_.take_state(outputs);
    time_transfers(feed_.inputs(1), outputs);
  });
  const int64_t runs = result_.timestamps ? feed_.trial().runs.value_or(kTimedRuns) : 0;
  repeat([=, this](int run) { return run < (result_.coarse ? kCoarseRunFactor * runs : runs); },
         [this](int run) { time_kernels(run + 1); });
  then([this] { conclude(); });
}

void Profiling::time_transfers(const Tensors& inputs, const Tensors& outputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].on_gpu()) time_transfer(session_.inputs()[i].name, inputs[i], true);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!live_of(outputs[i]).host && !feed_.is_state(i)) time_transfer(session_.outputs()[i].name, outputs[i], false);
  }
}

void Profiling::time_transfer(const std::string& name, const Tensor& tensor, bool is_upload) {
  const auto times = std::make_shared<std::vector<double>>();
  for (int i = 0; i < kTransferRuns; ++i) {
    await_gpu(device_);
    then([=, this] {
      const double start = now_();
      onnx::LiveTensor copy = live_of(tensor);
      if (is_upload) {
        upload(context_of(device_), copy);
        await_gpu(device_);
      } else {
        read_back(waits, copy);
      }
      then([=, this] { times->push_back(now_() - start); });
    });
  }
  then([=, this] { result_.transfers.push_back({name, is_upload, tensor.byte_size(), median(*times)}); });
}

void Profiling::time_kernels(int run) {
  const auto running =
      std::make_shared<Running>(session_, feed_.inputs(run), RunSettings{.draw = Draw{}, .is_timed = true});
  finish_job(running, [=, this] {
    feed_.take_state(running->take_outputs());
    const std::vector<double> nanoseconds = running->take_times();
    // A model with branches may run other kernels each time, and the report describes the last run.
    if (nanoseconds.size() != samples_.size()) samples_.assign(nanoseconds.size(), {});
    for (size_t i = 0; i < nanoseconds.size(); ++i) {
      tick_ = std::gcd(tick_, static_cast<int64_t>(samples_[i].emplace_back(nanoseconds[i])));
    }
    const bool has_evidence = !nanoseconds.empty() && run > 2;
    result_.coarse = has_evidence && (tick_ == 0 || tick_ >= kCoarseNanoseconds);
  });
}

void Profiling::conclude() {
  result_.report = session_.report();
  result_.compile_ms = compile_times(Access::state(session_), *context_of(device_).device);
  samples_.resize(std::min(samples_.size(), result_.report.kernels.size()));
  for (const std::vector<double>& samples : samples_) {
    const Report::Kernel& kernel = result_.report.kernels[result_.kernels.size()];
    const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
    const double nanoseconds = result_.coarse ? mean : median(samples);
    result_.kernels.push_back({.ms = nanoseconds / 1e6,
                               .gflop_per_s = ratio(static_cast<double>(kernel.flops), nanoseconds),
                               .gb_per_s = ratio(static_cast<double>(kernel.bytes), nanoseconds)});
    result_.total_ms += nanoseconds / 1e6;
  }
  result_.by_kind = totals_by(result_, [](const Report::Kernel& kernel) { return kernel.kind; });
  result_.by_operators = totals_by(result_, operators_of);
}

}  // namespace kiln::runtime
