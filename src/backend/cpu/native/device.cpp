// The CPU as a device. Each call is done when it returns: the caller leads the threads through a submit.
#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>

#ifdef __linux__
#include <sched.h>
#endif

#include "backend/cpu/run/computer.h"
#include "base/error.h"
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

class Device final : public host::Device {
 public:
  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device() override {
    computer_.team().dismiss();
    for (std::thread& helper : helpers_) helper.join();
  }

  const host::DeviceInfo& info() const override { return info_; }
  int threads(int wanted) override {
    const int count = std::clamp(wanted > 0 ? wanted : usable_cores(), 1, Team::kMostThreads);
    try {
      while (helpers_.size() + 1 < count) {
        helpers_.emplace_back(
            [this, number = static_cast<int>(helpers_.size()) + 1] { computer_.team().serve(number); });
      }
    } catch (const std::system_error& error) {
      fail("expected to start ", count, " threads, but only ", helpers_.size() + 1, " could: ", error.what());
    }
    return count;
  }

  BufferId create_buffer(int64_t size, host::Usage /*usage*/) override {
    const BufferId buffer = computer_.create_buffer(size);
    if (buffer == BufferId{}) fail("out of memory");
    return buffer;
  }
  void destroy_buffer(BufferId buffer) override { computer_.destroy_buffer(buffer); }
  void write(BufferId buffer, std::span<const std::byte> data) override {
    std::ranges::copy(data, computer_.data(buffer));
  }
  void write(BufferId buffer, const Source& source, int64_t offset, int64_t size) override {
    source.read(offset, {computer_.data(buffer), static_cast<size_t>(size)});
  }
  void copy(BufferId from, BufferId to, int64_t size) override {
    std::memcpy(computer_.data(to), computer_.data(from), size);
  }

  PipelineId create_pipeline(std::string_view program, std::string_view /*bindings*/) override {
    return computer_.create_program(program);
  }
  void destroy_pipeline(PipelineId pipeline) override { computer_.destroy_program(pipeline); }
  double compile_ms(PipelineId /*pipeline*/) override { return 0; }
  GroupId create_group(PipelineId /*pipeline*/, std::span<const host::BufferRange> ranges) override {
    return computer_.create_group(ranges);
  }
  void destroy_group(GroupId group) override { computer_.destroy_group(group); }

  void submit(std::span<const Dispatch> dispatches) override {
    computer_.prepare(dispatches, static_cast<int>(helpers_.size()) + 1);
    for (size_t call = 0; call < dispatches.size(); ++call) computer_.run(call);
  }
  std::optional<Ticket> submit_timed(std::span<const Dispatch> dispatches, std::span<double> nanoseconds) override {
    computer_.prepare(dispatches, static_cast<int>(helpers_.size()) + 1);
    for (size_t call = 0; call < dispatches.size(); ++call) {
      const auto start = std::chrono::steady_clock::now();
      computer_.run(call);
      nanoseconds[call] = std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
    }
    return Ticket{};
  }

  Ticket await_pipelines(std::span<const PipelineId> /*pipelines*/) override { return {}; }
  Ticket await_work() override { return {}; }
  Ticket read(BufferId buffer, std::span<std::byte> into) override {
    std::copy_n(computer_.data(buffer), into.size(), into.data());
    return {};
  }
  bool poll(Ticket /*ticket*/) override { return true; }
  void abandon(Ticket /*ticket*/) override {}
  void wait(Ticket /*ticket*/) override {}

 private:
  host::DeviceInfo info_ = host::cpu_info();
  Computer computer_;
  std::vector<std::thread> helpers_;
};

}  // namespace
}  // namespace kiln::cpu

std::shared_ptr<kiln::host::Device> kiln::host::open_cpu() { return std::make_shared<cpu::Device>(); }
