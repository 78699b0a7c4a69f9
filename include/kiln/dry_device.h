#pragma once

#include <algorithm>
#include <atomic>

#include "kiln/device.h"

// Like device.h, this serves Kiln's own programs and is not a stable interface.
namespace kiln::host {

/// Lets a model be compiled and planned for a GPU that is not there. It computes nothing, and reads back zeros.
class DryDevice : public Device {
 public:
  explicit DryDevice(DeviceInfo info) : info_(std::move(info)) {}

  const DeviceInfo& info() const override { return info_; }
  BufferId create_buffer(std::int64_t /*size*/, Usage /*usage*/) override { return BufferId{++ids_}; }
  PipelineId create_pipeline(std::string_view /*code*/, std::string_view /*bindings*/) override {
    return PipelineId{++ids_};
  }
  GroupId create_group(PipelineId /*pipeline*/, std::span<const BufferRange> /*ranges*/) override {
    return GroupId{++ids_};
  }
  Ticket read(BufferId /*buffer*/, std::span<std::byte> into) override {
    std::ranges::fill(into, std::byte{});
    return await_work();
  }
  Ticket await_pipelines(std::span<const PipelineId> /*pipelines*/) override { return await_work(); }
  Ticket await_work() override { return Ticket{++ids_}; }
  bool poll(Ticket /*ticket*/) override { return true; }
  double compile_ms(PipelineId /*pipeline*/) override { return 0; }
  void destroy_buffer(BufferId /*buffer*/) override {}
  void destroy_pipeline(PipelineId /*pipeline*/) override {}
  void destroy_group(GroupId /*group*/) override {}
  void write(BufferId /*buffer*/, std::span<const std::byte> /*data*/) override {}
  void write(BufferId /*buffer*/, const Source& /*source*/, std::int64_t /*offset*/, std::int64_t /*size*/) override {}
  void copy(BufferId /*from*/, BufferId /*to*/, std::int64_t /*size*/) override {}
  void submit(std::span<const Dispatch> /*dispatches*/) override {}
  void abandon(Ticket /*ticket*/) override {}
  void wait(Ticket /*ticket*/) override {}

 private:
  DeviceInfo info_;
  std::atomic<std::uint32_t> ids_ = 0;
};

}  // namespace kiln::host
