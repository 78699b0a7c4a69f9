#pragma once

#include <gtest/gtest.h>

#include <map>

#include "backend/webgpu/open.h"
#include "kiln/error.h"

namespace kiln::testing {

/// Opened once for all tests.
inline const std::shared_ptr<host::Device>& native_device() {
  static const auto* const device = new std::shared_ptr(webgpu::open(/*default_limits=*/false));
  return *device;
}

/// A device with its calls counted, for one thread at a time, and with faults on demand.
class CountingDevice final : public host::Device {
  std::shared_ptr<host::Device> inner_;

 public:
  explicit CountingDevice(std::shared_ptr<host::Device> inner = native_device()) : inner_(std::move(inner)) {}

  struct Counts {
    int buffers = 0;
    int pipelines = 0;
    int groups = 0;
    int writes = 0;
    int submits = 0;
    int reads = 0;
  };

  /// Since the test last reset it.
  Counts made;
  /// Objects and tickets.
  Counts live;
  int live_tickets = 0;
  host::DeviceInfo limits = inner_->info();
  bool fails_allocation = false;
  /// The bytes that buffers may still take.
  int64_t room = INT64_MAX;
  bool fails_polls = false;
  /// Makes the first poll of each ticket say no, as a browser would.
  bool is_slow = false;
  /// Replaces the first text by the second in each shader, as a faulty driver might.
  std::pair<std::string, std::string> miscompiles;
  /// The nanoseconds of each timed dispatch in turn.
  std::function<double()> next_timestamp = [] { return 1000; };
  /// Whether a submit is lost.
  std::function<bool()> drops_submit = [] { return false; };

  /// Told of each submit's dispatches.
  std::function<void(std::span<const host::Dispatch>)> on_submit = [](std::span<const host::Dispatch>) {};
  /// What its clock shows.
  std::function<double()> milliseconds = [] { return 0; };

  double now() override { return milliseconds(); }
  int threads(int wanted) override { return inner_->threads(wanted); }
  const host::DeviceInfo& info() const override { return limits; }

  host::BufferId create_buffer(int64_t size, host::Usage usage) override {
    if (fails_allocation || size > room) throw Error("out of GPU memory");
    ++made.buffers, ++live.buffers;
    const host::BufferId buffer = inner_->create_buffer(size, usage);
    room -= sizes_[buffer] = size;
    return buffer;
  }
  void destroy_buffer(host::BufferId buffer) override {
    --live.buffers;
    room += sizes_[buffer];
    inner_->destroy_buffer(buffer);
  }
  void write(host::BufferId buffer, std::span<const std::byte> data) override {
    ++made.writes, inner_->write(buffer, data);
  }
  void write(host::BufferId buffer, const Source& source, int64_t offset, int64_t size) override {
    ++made.writes, inner_->write(buffer, source, offset, size);
  }
  void copy(host::BufferId from, host::BufferId to, int64_t size) override { inner_->copy(from, to, size); }

  host::PipelineId create_pipeline(std::string_view wgsl, std::string_view bindings) override {
    ++made.pipelines, ++live.pipelines;
    std::string source(wgsl);
    const auto& [right, wrong] = miscompiles;
    for (size_t at = 0; !right.empty() && (at = source.find(right, at)) != std::string::npos; at += wrong.size()) {
      source.replace(at, right.size(), wrong);
    }
    return inner_->create_pipeline(source, bindings);
  }
  double compile_ms(host::PipelineId pipeline) override { return inner_->compile_ms(pipeline); }
  void destroy_pipeline(host::PipelineId pipeline) override { --live.pipelines, inner_->destroy_pipeline(pipeline); }
  host::GroupId create_group(host::PipelineId pipeline, std::span<const host::BufferRange> ranges) override {
    ++made.groups, ++live.groups;
    return inner_->create_group(pipeline, ranges);
  }
  void destroy_group(host::GroupId group) override { --live.groups, inner_->destroy_group(group); }
  void submit(std::span<const host::Dispatch> dispatches) override {
    ++made.submits;
    on_submit(dispatches);
    if (!drops_submit()) inner_->submit(dispatches);
  }
  std::optional<host::Ticket> submit_timed(std::span<const host::Dispatch> dispatches,
                                           std::span<double> nanoseconds) override {
    on_submit(dispatches);
    inner_->submit(dispatches);
    for (double& time : nanoseconds) time = next_timestamp();
    return await_work();
  }

  host::Ticket await_pipelines(std::span<const host::PipelineId> pipelines) override {
    return issued(inner_->await_pipelines(pipelines));
  }
  host::Ticket await_work() override { return issued(inner_->await_work()); }
  host::Ticket read(host::BufferId buffer, std::span<std::byte> into) override {
    ++made.reads;
    return issued(inner_->read(buffer, into));
  }

  bool poll(host::Ticket ticket) override {
    if (is_slow && std::erase(unawaited_, ticket) > 0) return false;
    if (fails_polls) {
      abandon(ticket);
      throw Error("the GPU device was lost");
    }
    --live_tickets;
    if (inner_->poll(ticket)) return true;
    ++live_tickets;
    return false;
  }
  void abandon(host::Ticket ticket) override { --live_tickets, inner_->abandon(ticket); }
  void wait(host::Ticket ticket) override { inner_->wait(ticket); }

  void expect_nothing_live() const {
    EXPECT_EQ(live.buffers, 0);
    EXPECT_EQ(live.pipelines, 0);
    EXPECT_EQ(live.groups, 0);
    EXPECT_EQ(live_tickets, 0);
  }

 private:
  host::Ticket issued(host::Ticket ticket) {
    ++live_tickets;
    if (is_slow) unawaited_.push_back(ticket);
    return ticket;
  }

  std::vector<host::Ticket> unawaited_;
  std::map<host::BufferId, int64_t> sizes_;
};

}  // namespace kiln::testing
