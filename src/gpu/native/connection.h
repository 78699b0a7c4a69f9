#pragma once

#include <atomic>
#include <mutex>

#include "gpu/native/adapter.h"
#include "kiln/device.h"

namespace kiln::gpu::native {

/// Set by a callback, which may come on any thread that polls, and after its owner is gone.
class Signal {
 public:
  enum class Status : uint8_t { Pending, Done, Failed };

  Status status() const { return *status_; }
  WGPUBufferMapCallbackInfo on_map() const;
  WGPUQueueWorkDoneCallbackInfo on_work_done() const;

 private:
  using Shared = std::shared_ptr<std::atomic<Status>>;
  static void settle(void* shared, bool success);

  Shared status_ = std::make_shared<std::atomic<Status>>(Status::Pending);
};

/// An open device and its queue. wgpu-native reports an error on the thread and within the call that caused it, and
/// aborts if an invalid object is then submitted, so a check() follows each call that can fail.
class Connection {
 public:
  explicit Connection(bool default_limits);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  WGPUDevice device() const { return device_.get(); }
  WGPUQueue queue() const { return queue_.get(); }
  const host::DeviceInfo& info() const { return info_; }
  bool has_timestamps() const { return has_timestamps_; }

  /// Throws this thread's error, if there is one, or the loss of the device.
  void check(std::string_view action);

  BufferHandle create_buffer(int64_t size, WGPUBufferUsage usage, bool mapped = false);
  EncoderHandle begin_commands() const { return EncoderHandle(wgpuDeviceCreateCommandEncoder(device(), nullptr)); }
  WGPUSubmissionIndex submit(const EncoderHandle& encoder);
  WGPUSubmissionIndex submit_copy(WGPUBuffer from, WGPUBuffer to, int64_t to_offset, int64_t size);

  /// Whether the signal has come. Throws if it came as a failure.
  bool poll(const Signal& signal);
  /// Blocks until the signal, which follows that submission, has come.
  void wait(const Signal& signal, WGPUSubmissionIndex submission) const;

 private:
  void request_device(const WGPULimits* limits);

  std::mutex loss_mutex_;
  std::string loss_;  // outlives the device, whose release may still report to it
  Adapter adapter_;
  bool has_timestamps_;
  DeviceHandle device_;
  QueueHandle queue_;
  host::DeviceInfo info_;
};

}  // namespace kiln::gpu::native
