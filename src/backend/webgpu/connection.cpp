#include "backend/webgpu/connection.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace kiln::webgpu {
namespace {

thread_local std::string first_error;

const std::pair<WGPUFeatureName, std::string_view> kFeatures[] = {
    {WGPUFeatureName_TimestampQuery, "timestamp-query"},
    {WGPUFeatureName_ShaderF16, "shader-f16"},
    {static_cast<WGPUFeatureName>(WGPUNativeFeature_Subgroup), "subgroups"},
};

/// wgpu's messages are indented lists of causes.
std::string on_one_line(std::string_view message) {
  std::string line;
  for (const char letter : message) {
    const bool is_space = letter == ' ' || letter == '\n';
    if (!is_space || !(line.empty() || line.back() == ' ')) line += is_space ? ' ' : letter;
  }
  if (line.ends_with(' ')) line.pop_back();
  return line;
}

void record_error(const WGPUDevice* /*device*/, WGPUErrorType type, WGPUStringView message, void*, void*) {
  if (first_error.empty())
    first_error = type == WGPUErrorType_OutOfMemory ? "out of GPU memory" : on_one_line(from_view(message));
}

}  // namespace

void Signal::settle(void* shared, bool success) {
  const std::unique_ptr<Shared> status(static_cast<Shared*>(shared));
  **status = success ? Status::Done : Status::Failed;
}

WGPUBufferMapCallbackInfo Signal::on_map() const {
  return {.mode = WGPUCallbackMode_AllowSpontaneous,
          .callback = [](WGPUMapAsyncStatus status, WGPUStringView, void* shared,
                         void*) { settle(shared, status == WGPUMapAsyncStatus_Success); },
          .userdata1 = new Shared(status_)};
}

WGPUQueueWorkDoneCallbackInfo Signal::on_work_done() const {
  return {.mode = WGPUCallbackMode_AllowSpontaneous,
          .callback = [](WGPUQueueWorkDoneStatus status, void* shared,
                         void*) { settle(shared, status == WGPUQueueWorkDoneStatus_Success); },
          .userdata1 = new Shared(status_)};
}

Connection::Connection(bool default_limits)
    : adapter_(choose_adapter()),
      has_timestamps_(wgpuAdapterHasFeature(adapter_.handle.get(), WGPUFeatureName_TimestampQuery) != 0) {
  WGPULimits limits{};
  wgpuAdapterGetLimits(adapter_.handle.get(), &limits);
  request_device(default_limits ? nullptr : &limits);
  queue_.reset(wgpuDeviceGetQueue(device()));

  wgpuDeviceGetLimits(device(), &limits);
  const auto capped = [](uint64_t limit, uint64_t cap) { return static_cast<int64_t>(std::min(limit, cap)); };
  info_ = {.adapter = adapter_.name,
           .software = adapter_.software,
           .max_binding_bytes = capped(limits.maxStorageBufferBindingSize, INT64_MAX),
           .max_buffer_bytes = capped(limits.maxBufferSize, INT64_MAX),
           .max_bindings =
               static_cast<int>(capped(limits.maxStorageBuffersPerShaderStage, limits.maxBindingsPerBindGroup - 1)),
           .max_workgroup_bytes = static_cast<int>(limits.maxComputeWorkgroupStorageSize),
           .max_threads =
               static_cast<int>(capped(limits.maxComputeInvocationsPerWorkgroup, limits.maxComputeWorkgroupSizeX))};
  for (const auto& [feature, name] : kFeatures) {
    if (wgpuDeviceHasFeature(device(), feature) != 0) info_.features.emplace_back(name);
  }
  // This version of wgpu has these parts of WGSL, but no way to ask for them.
  info_.features.insert(info_.features.end(), {"packed_4x8_integer_dot_product", "subgroup_id"});
}

void Connection::request_device(const WGPULimits* limits) {
  const auto on_lost = [](const WGPUDevice*, WGPUDeviceLostReason, WGPUStringView message, void* self, void*) {
    static_cast<Connection*>(self)->lose(on_one_line(from_view(message)));
  };
  const auto on_device = [](WGPURequestDeviceStatus, WGPUDevice device, WGPUStringView message, void* handle,
                            void* error) {
    static_cast<DeviceHandle*>(handle)->reset(device);
    *static_cast<std::string*>(error) = from_view(message);
  };
  std::vector<WGPUFeatureName> features;
  for (const auto& [feature, name] : kFeatures) {
    if (wgpuAdapterHasFeature(adapter_.handle.get(), feature) != 0) features.push_back(feature);
  }
  const WGPUDeviceDescriptor descriptor{
      .requiredFeatureCount = features.size(),
      .requiredFeatures = features.data(),
      .requiredLimits = limits,
      .deviceLostCallbackInfo = {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_lost, .userdata1 = this},
      .uncapturedErrorCallbackInfo = {.callback = record_error}};
  std::string error;
  call(wgpuAdapterRequestDevice, adapter_.handle.get(), &descriptor,
       {.mode = WGPUCallbackMode_AllowSpontaneous, .callback = on_device, .userdata1 = &device_, .userdata2 = &error});
  require(device_ != nullptr, "cannot open ", adapter_.name, ": ", error);
}

void Connection::check(std::string_view action) {
  const std::string error = std::exchange(first_error, {});
  const std::lock_guard lock(loss_mutex_);
  require(loss_.empty(), loss_);
  require(error.empty(), "cannot ", action, ": ", error);
}

bool Connection::is_lost() const {
  const std::lock_guard lock(loss_mutex_);
  return !loss_.empty();
}

void Connection::lose(std::string_view reason) {
  const std::lock_guard lock(loss_mutex_);
  if (loss_.empty()) loss_ = cat("the GPU device was lost: ", reason);
}

bool Connection::attempt(FunctionRef<void()> call) {
  if (is_lost()) return false;
  if (survives(call)) return true;
  lose("wgpu-native met an error that it cannot recover from");
  return false;
}

BufferHandle Connection::create_buffer(int64_t size, WGPUBufferUsage usage, bool mapped) {
  const WGPUBufferDescriptor descriptor{
      .usage = usage, .size = static_cast<uint64_t>(size), .mappedAtCreation = mapped ? 1U : 0U};
  BufferHandle buffer(call(wgpuDeviceCreateBuffer, device(), &descriptor));
  check(cat("allocate ", size, " bytes on the GPU"));
  return buffer;
}

WGPUSubmissionIndex Connection::submit(const EncoderHandle& encoder, FunctionRef<void(WGPUComputePassEncoder)> encode,
                                       WGPUBuffer receipt) {
  if (!counter_) counter_.emplace(*this);
  {
    const PassHandle pass(call(wgpuCommandEncoderBeginComputePass, encoder.get(), nullptr));
    encode(pass.get());
    counter_->count(pass.get());
    call(wgpuComputePassEncoderEnd, pass.get());
  }
  if (receipt) call(wgpuCommandEncoderCopyBufferToBuffer, encoder.get(), counter_->buffer(), 0, receipt, 0, 4);
  const CommandsHandle commands(call(wgpuCommandEncoderFinish, encoder.get(), nullptr));
  check("submit work to the GPU");
  WGPUCommandBuffer list = commands.get();
  ++submits_;
  return call(wgpuQueueSubmitForIndex, queue(), 1, &list);
}

void Connection::check_receipt(uint32_t counted, uint32_t expected) {
  if (counted != expected)
    lose("it dropped some of the work, as a system does when it finds the GPU too slow or too busy");
  check("read from the GPU");
}

WGPUSubmissionIndex Connection::submit_copy(WGPUBuffer from, WGPUBuffer to, int64_t to_offset, int64_t size) {
  const EncoderHandle encoder = begin_commands();
  call(wgpuCommandEncoderCopyBufferToBuffer, encoder.get(), from, 0, to, to_offset, size);
  return submit(encoder);
}

bool Connection::poll(const Signal& signal) {
  check("wait for the GPU");
  if (signal.status() == Signal::Status::Pending) call(wgpuDevicePoll, device(), 0, nullptr);
  require(signal.status() != Signal::Status::Failed, "the GPU did not finish its work");
  return signal.status() == Signal::Status::Done;
}

void Connection::wait(const Signal& signal, WGPUSubmissionIndex submission) {
  while (signal.status() == Signal::Status::Pending && attempt([&] { wgpuDevicePoll(device(), 1, &submission); })) {
  }
}

void Connection::maintain() {
  attempt([&] { wgpuDevicePoll(device(), 0, nullptr); });
}

}  // namespace kiln::webgpu
