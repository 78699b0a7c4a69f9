// The CPU as a device. Each call is done when it returns: the caller leads a team of threads through a submit.
// Submits from several threads run side by side, each with a runner of its own, and share the cores kernel by kernel.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <list>
#include <mutex>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

#include "backend/cpu/run/runner.h"
#include "base/error.h"
#include "base/process_thread.h"
#include "kiln/host.h"

namespace kiln::cpu {
namespace {

using host::BufferId;
using host::Dispatch;
using host::GroupId;
using host::PipelineId;
using host::Ticket;

int usable_cores() {
#ifdef __linux__
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::thread::hardware_concurrency());
}

/// A runner, with the threads that serve it.
struct ThreadedRunner {
  ~ThreadedRunner() {
    runner.team().dismiss();
    for (ProcessThread& helper : helpers) helper.join();
  }

  /// Counts the leader.
  void start_threads(int count) {
    try {
      while (helpers.size() + 1 < count)
        helpers.emplace_back(
            std::thread([this, number = static_cast<int>(helpers.size()) + 1] { runner.team().serve(number); }));
    } catch (const std::system_error& error) {
      fail("expected to start ", count, " threads, but only ", helpers.size() + 1, " could: ", error.what());
    }
  }

  Runner runner;
  std::vector<ProcessThread> helpers;
  /// The threads that its submit can use, or 0 while it has none.
  int demand = 0;
};

class Device final : public host::Device {
 public:
  const host::DeviceInfo& info() const override { return info_; }
  int threads(int wanted) override {
    const int count = std::clamp(wanted > 0 ? wanted : usable_cores(), 1, Team::kMostThreads);
    const std::lock_guard lock(mutex_);
    runners_.front().start_threads(count);
    cores_ = std::max({cores_, count, usable_cores()});
    return count;
  }

  BufferId create_buffer(int64_t size, host::Usage /*usage*/) override {
    const std::lock_guard lock(mutex_);
    const BufferId buffer = resources_.create_buffer(size);
    if (buffer == BufferId{}) fail("out of memory");
    return buffer;
  }
  void destroy_buffer(BufferId buffer) override {
    const std::lock_guard lock(mutex_);
    resources_.destroy_buffer(buffer);
  }
  void write(BufferId buffer, std::span<const std::byte> data) override { std::ranges::copy(data, data_of(buffer)); }
  void write(BufferId buffer, const Source& source, int64_t offset, int64_t size) override {
    source.read(offset, {data_of(buffer), static_cast<size_t>(size)});
  }
  void copy(BufferId from, BufferId to, int64_t size) override { std::memcpy(data_of(to), data_of(from), size); }

  PipelineId create_pipeline(std::string_view program, std::string_view /*bindings*/) override {
    const std::lock_guard lock(mutex_);
    return resources_.create_program(program);
  }
  void destroy_pipeline(PipelineId pipeline) override {
    const std::lock_guard lock(mutex_);
    resources_.destroy_program(pipeline);
  }
  double compile_ms(PipelineId /*pipeline*/) override { return 0; }
  GroupId create_group(PipelineId /*pipeline*/, std::span<const host::BufferRange> ranges) override {
    const std::lock_guard lock(mutex_);
    return resources_.create_group(ranges);
  }
  void destroy_group(GroupId group) override {
    const std::lock_guard lock(mutex_);
    resources_.destroy_group(group);
  }

  void submit(std::span<const Dispatch> dispatches) override {
    const Claim claim = claim_runner(dispatches);
    for (size_t call = 0; call < dispatches.size(); ++call) claim->runner.run(call, allot_threads(*claim));
  }
  std::optional<Ticket> submit_timed(std::span<const Dispatch> dispatches, std::span<double> nanoseconds) override {
    const Claim claim = claim_runner(dispatches);
    for (size_t call = 0; call < dispatches.size(); ++call) {
      const auto start = std::chrono::steady_clock::now();
      claim->runner.run(call, allot_threads(*claim));
      nanoseconds[call] = std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
    }
    return Ticket{};
  }

  Ticket await_pipelines(std::span<const PipelineId> /*pipelines*/) override { return {}; }
  Ticket await_work() override { return {}; }
  Ticket read(BufferId buffer, std::span<std::byte> into) override {
    std::copy_n(data_of(buffer), into.size(), into.data());
    return {};
  }
  bool poll(Ticket /*ticket*/) override { return true; }
  void abandon(Ticket /*ticket*/) override {}
  void wait(Ticket /*ticket*/) override {}

 private:
  struct Release {
    void operator()(ThreadedRunner* claimed) const {
      const std::lock_guard lock(*mutex);
      claimed->demand = 0;
    }
    std::mutex* mutex;
  };
  using Claim = std::unique_ptr<ThreadedRunner, Release>;

  std::byte* data_of(BufferId buffer) {
    const std::lock_guard lock(mutex_);
    return resources_.data(buffer);
  }

  /// An idle runner, prepared for the submit.
  Claim claim_runner(std::span<const Dispatch> dispatches) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(runners_, 0, &ThreadedRunner::demand);
    ThreadedRunner& idle = found != runners_.end() ? *found : runners_.emplace_back();
    idle.runner.prepare(resources_, dispatches, cores_);
    idle.demand = idle.runner.demand();
    return {&idle, {&mutex_}};
  }

  /// For the runner's next kernel.
  int allot_threads(ThreadedRunner& claimed) {
    if (claimed.demand == 1) return 1;
    const std::lock_guard lock(mutex_);
    int teams = 0;
    int total_demand = 0;
    for (const ThreadedRunner& runner : runners_) {
      teams += runner.demand > 0 ? 1 : 0;
      total_demand += runner.demand;
    }
    const int threads = fair_share(cores_, claimed.demand, teams, total_demand);
    claimed.start_threads(threads);
    claimed.runner.team().limit(threads);
    return threads;
  }

  host::DeviceInfo info_ = host::cpu_info();
  /// Guards all below but the work of a claimed runner. It is never held while computing or copying.
  std::mutex mutex_;
  Resources resources_;
  /// Or more, where a session has asked for more threads than there are cores.
  int cores_ = 1;
  /// As many as there have been submits at once.
  std::list<ThreadedRunner> runners_ = std::list<ThreadedRunner>(1);
};

}  // namespace
}  // namespace kiln::cpu

std::shared_ptr<kiln::host::Device> kiln::host::open_cpu() { return std::make_shared<cpu::Device>(); }
