#pragma once

#include <atomic>
#include <mutex>

#include "backend/webgpu/adapter.h"
#include "backend/webgpu/submit_counter.h"
#include "kiln/device.h"

namespace kiln::webgpu {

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
/// panics if an invalid object is then submitted, so a check() follows each call that can fail.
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

  bool is_lost() const;

  /// Calls one of wgpu-native's functions that can panic. That loses the device, and throws.
  template <class Result, class... Parameters>
  Result call(Result (*function)(Parameters...), std::type_identity_t<Parameters>... arguments) {
    if constexpr (std::is_void_v<Result>) {
      if (!attempt([&] { function(arguments...); })) check("use the GPU");
    } else {
      Result result{};
      if (!attempt([&] { result = function(arguments...); })) check("use the GPU");
      return result;
    }
  }

  BufferHandle create_buffer(int64_t size, WGPUBufferUsage usage, bool mapped = false);
  EncoderHandle begin_commands() { return EncoderHandle(call(wgpuDeviceCreateCommandEncoder, device(), nullptr)); }
  /// Ends the commands with a pass, which `encode` begins and the count of submits closes. With a `receipt`, the count
  /// is then copied there.
  WGPUSubmissionIndex submit(const EncoderHandle& encoder, FunctionRef<void(WGPUComputePassEncoder)> encode,
                             WGPUBuffer receipt = nullptr);
  WGPUSubmissionIndex submit(const EncoderHandle& encoder, WGPUBuffer receipt = nullptr) {
    return submit(encoder, [](WGPUComputePassEncoder) {}, receipt);
  }
  /// What a receipt of the latest submit must hold.
  uint32_t submits() const { return submits_; }
  /// Where it does not, work has been dropped. Nothing tells which, so that loses the device, and throws.
  void check_receipt(uint32_t counted, uint32_t expected);
  WGPUSubmissionIndex submit_copy(WGPUBuffer from, WGPUBuffer to, int64_t to_offset, int64_t size);

  /// Whether the signal has come. Throws if it came as a failure.
  bool poll(const Signal& signal);
  /// Blocks until the signal, which follows that submission, has come, or the device is lost.
  void wait(const Signal& signal, WGPUSubmissionIndex submission);
  /// Delivers the signals that have come, and frees what finished work held. Never throws.
  void maintain();

 private:
  void request_device(const WGPULimits* limits);
  /// False if the device is lost, before the call or by it.
  bool attempt(FunctionRef<void()> call);
  void lose(std::string_view reason);

  mutable std::mutex loss_mutex_;
  std::string loss_;  // outlives the device, whose release may still report to it
  Adapter adapter_;
  bool has_timestamps_;
  DeviceHandle device_;
  QueueHandle queue_;
  host::DeviceInfo info_;
  std::optional<SubmitCounter> counter_;
  uint32_t submits_ = 0;
};

}  // namespace kiln::webgpu
