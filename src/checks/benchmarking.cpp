#include "checks/benchmarking.h"

#include "base/text.h"
#include "checks/statistics.h"
#include "runtime/session.h"

namespace kiln::runtime {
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

}  // namespace

Benchmarking::Benchmarking(const Session& session, Trial trial, bool check, Benchmark::Times loading, host::Clock now)
    : session_(session),
      judge_(*this, session, Access::state(session).program()),
      feed_(session, std::move(trial)),
      times_(loading),
      now_(now) {
  times_.runs = feed_.trial().runs.value_or(kTimedRuns);
  const int last = kUnsteadyRuns + times_.runs - 1;
  const bool checks = check && Access::state(session).device;
  repeat([=](int number) { return number <= last; },
         [=, this](int number) { time_run(number, checks && (number == 0 || number == last)); });
  then([this] {
    for (const Run& kept : kept_) judge_.check(feed_.trial(), kept.number, kept.inputs, kept.outputs, check_);
  });
  then([this] { conclude(); });
}

void Benchmarking::time_run(int number, bool keeps) {
  const Tensors inputs = feed_.inputs(number);
  const double start = now_();
  run(session_, inputs, number, [=, this](const Tensors& outputs) {
    submits_.push_back(now_() - start);
    feed_.take_state(outputs);
    Tensors wanted;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!feed_.is_state(i)) wanted.push_back(outputs[i]);
    }
    // With nothing on the GPU to read, only this shows that it has finished.
    const std::optional<Device>& device = Access::state(session_).device;
    if (device && std::all_of(wanted.begin(), wanted.end(), [](const Tensor& tensor) { return live_of(tensor).host; }))
      await_gpu(*device);
    read(wanted, [=, this](const Tensors&) { wholes_.push_back(now_() - start); });
    if (keeps) read(outputs, [=, this](const Tensors& copies) { kept_.push_back({number, inputs, copies}); });
  });
}

void Benchmarking::conclude() {
  result_.report = session_.report();
  result_.fingerprint = fingerprint_of(session_.report({.sources = true}));
  if (!kept_.empty()) {
    check_.summary = summary_of(check_);
    result_.check = check_;
  }
  if (!check_.passed) return;

  const std::vector<double> steady(wholes_.begin() + kUnsteadyRuns, wholes_.end());
  times_.first_run_ms = wholes_.front();
  times_.cold_start_ms = times_.device_ms + times_.create_ms + times_.first_run_ms;
  times_.median_ms = median(steady);
  times_.p95_ms = percentile(steady, 0.95);
  times_.submit_ms = median({submits_.begin() + kUnsteadyRuns, submits_.end()});
  result_.times = times_;
}

}  // namespace kiln::runtime
