#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>
#include <unordered_map>

#include "backend/webgpu/compiler.h"
#include "backend/webgpu/open.h"
#include "backend/webgpu/staging.h"
#include "base/arithmetic.h"
#include "base/blob.h"
#include "base/error.h"

namespace kiln::webgpu {
namespace {

using host::BufferId;
using host::Dispatch;
using host::GroupId;
using host::PipelineId;
using host::Ticket;

template <class Id, class Object>
class Table {
 public:
  Id add(Object object) {
    while (!objects_.try_emplace(static_cast<Id>(++latest_), std::move(object)).second) {
    }
    return static_cast<Id>(latest_);
  }
  const Object& operator[](Id id) const {
    const auto found = objects_.find(id);
    if (found == objects_.end()) bug("a GPU object was used after it was destroyed");
    return found->second;
  }
  void remove(Id id) { objects_.erase(id); }

 private:
  std::unordered_map<Id, Object> objects_;
  uint32_t latest_ = 0;
};

struct Request {
  /// Completes the request if it can.
  std::function<bool()> poll;
  std::function<void()> wait;
};

/// Calls take turns, so that each submit is counted in order. Only wait() and abandon() may come beside another.
class Device final : public host::Device {
 public:
  explicit Device(bool default_limits) : connection_(default_limits) {}

  const host::DeviceInfo& info() const override { return connection_.info(); }

  bool is_lost() const { return connection_.is_lost(); }

  double now() override {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch()).count();
  }
  int64_t staging_bytes() const override { return staging_.bytes(); }

  BufferId create_buffer(int64_t size, host::Usage usage) override {
    const std::lock_guard lock(mutex_);
    const WGPUBufferUsage binding = usage == host::Usage::Uniform ? WGPUBufferUsage_Uniform : WGPUBufferUsage_Storage;
    return buffers_.add(connection_.create_buffer(size, binding | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst));
  }
  void destroy_buffer(BufferId buffer) override {
    const std::lock_guard lock(mutex_);
    buffers_.remove(buffer);
  }

  void write(BufferId buffer, std::span<const std::byte> data) override {
    upload(buffer, std::ssize(data), [&](int64_t offset, std::span<std::byte> piece) {
      std::memcpy(piece.data(), data.data() + offset, piece.size());
    });
  }
  void write(BufferId buffer, const Source& source, int64_t start, int64_t size) override {
    upload(buffer, size, [&](int64_t offset, std::span<std::byte> piece) { source.read(start + offset, piece); });
  }
  void copy(BufferId from, BufferId to, int64_t size) override {
    const std::lock_guard lock(mutex_);
    connection_.submit_copy(buffers_[from].get(), buffers_[to].get(), 0, size);
  }

  PipelineId create_pipeline(std::string_view wgsl, std::string_view bindings) override {
    const std::lock_guard lock(mutex_);
    return pipelines_.add(compiler_.start(wgsl, bindings));
  }
  void destroy_pipeline(PipelineId pipeline) override {
    const std::lock_guard lock(mutex_);
    pipelines_.remove(pipeline);
  }
  double compile_ms(PipelineId pipeline) override {
    const std::lock_guard lock(mutex_);
    return *pipelines_[pipeline].compile_ms;
  }

  GroupId create_group(PipelineId pipeline, std::span<const host::BufferRange> ranges) override {
    const std::lock_guard lock(mutex_);
    std::vector<WGPUBindGroupEntry> entries;
    for (const auto& [buffer, offset, size] : ranges) {
      entries.push_back({.binding = static_cast<uint32_t>(entries.size()),
                         .buffer = buffers_[buffer].get(),
                         .offset = offset,
                         .size = size});
    }
    const WGPUBindGroupDescriptor descriptor{
        .layout = pipelines_[pipeline].layout.get(), .entryCount = entries.size(), .entries = entries.data()};
    GroupHandle group(connection_.call(wgpuDeviceCreateBindGroup, connection_.device(), &descriptor));
    connection_.check("bind a kernel's buffers");
    return groups_.add(std::move(group));
  }
  void destroy_group(GroupId group) override {
    const std::lock_guard lock(mutex_);
    groups_.remove(group);
  }

  void submit(std::span<const Dispatch> dispatches) override {
    const std::lock_guard lock(mutex_);
    connection_.submit(connection_.begin_commands(), [&](WGPUComputePassEncoder pass) { encode(pass, dispatches); });
  }

  std::optional<Ticket> submit_timed(std::span<const Dispatch> dispatches, std::span<double> nanoseconds) override {
    const std::lock_guard lock(mutex_);
    if (!connection_.has_timestamps()) return std::nullopt;
    const auto ticks = std::make_shared<std::vector<uint64_t>>(2 * nanoseconds.size());
    const auto bytes = std::as_writable_bytes(std::span(*ticks));
    const BufferHandle results =
        connection_.create_buffer(std::ssize(bytes), WGPUBufferUsage_QueryResolve | WGPUBufferUsage_CopySrc);
    submit_with_timestamps(dispatches, nanoseconds.size(), results.get());
    return start_read(
        results.get(), bytes,
        [ticks, nanoseconds, period = connection_.call(wgpuQueueGetTimestampPeriod, connection_.queue())] {
          for (size_t i = 0; i < nanoseconds.size(); ++i) {
            const uint64_t begin = (*ticks)[2 * i];
            nanoseconds[i] = static_cast<double>(std::max((*ticks)[2 * i + 1], begin) - begin) * period;
          }
        });
  }

  Ticket await_pipelines(std::span<const PipelineId> pipelines) override {
    const std::lock_guard lock(mutex_);
    std::vector<std::shared_future<PipelineHandle>> futures;
    for (const PipelineId id : pipelines) futures.push_back(pipelines_[id].pipeline);
    const auto poll = [futures] {
      for (const auto& future : futures) {
        if (future.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
        future.get();
      }
      return true;
    };
    const auto wait = [futures] {
      for (const auto& future : futures) future.wait();
    };
    return add_request({poll, wait});
  }

  Ticket await_work() override {
    const std::lock_guard lock(mutex_);
    const WGPUSubmissionIndex submission = connection_.submit(connection_.begin_commands());
    const Signal done;
    connection_.call(wgpuQueueOnSubmittedWorkDone, connection_.queue(), done.on_work_done());
    return add_request(
        {[=, this] { return connection_.poll(done); }, [=, this] { connection_.wait(done, submission); }});
  }

  Ticket read(BufferId buffer, std::span<std::byte> into) override {
    const std::lock_guard lock(mutex_);
    return start_read(buffers_[buffer].get(), into, [] {});
  }

  bool poll(Ticket ticket) override {
    const std::lock_guard lock(mutex_);
    try {
      if (!request_of(ticket)->poll()) return false;
    } catch (...) {
      abandon(ticket);
      throw;
    }
    abandon(ticket);
    return true;
  }

  void abandon(Ticket ticket) override {
    const std::lock_guard lock(requests_mutex_);
    requests_.remove(ticket);
  }

  void wait(Ticket ticket) override { request_of(ticket)->wait(); }

 private:
  void upload(BufferId buffer, int64_t size, FunctionRef<void(int64_t, std::span<std::byte>)> fill) {
    const std::lock_guard lock(mutex_);
    if (size >= Staging::kLargeUpload) {
      staging_.upload(buffers_[buffer].get(), size, fill);
    } else if (size > 0) {
      Bytes padded(static_cast<size_t>(round_up(size, 4)));
      fill(0, std::span(padded).first(static_cast<size_t>(size)));
      connection_.call(wgpuQueueWriteBuffer, connection_.queue(), buffers_[buffer].get(), 0, padded.data(),
                       padded.size());
    }
    connection_.check("write to the GPU");
  }

  void encode(WGPUComputePassEncoder pass, std::span<const Dispatch> dispatches) {
    for (const Dispatch& dispatch : dispatches) {
      wgpuComputePassEncoderSetPipeline(pass, pipelines_[dispatch.pipeline].pipeline.get().get());
      wgpuComputePassEncoderSetBindGroup(pass, 0, groups_[dispatch.group].get(), 0, nullptr);
      wgpuComputePassEncoderDispatchWorkgroups(pass, dispatch.x, dispatch.y, 1);
    }
  }

  /// Leaves in `results` the ticks at the start and the end of each pass.
  void submit_with_timestamps(std::span<const Dispatch> dispatches, size_t passes, WGPUBuffer results) {
    constexpr size_t kPassesPerSet = 2048;  // a query set holds at most 4096 timestamps
    for (size_t first = 0; first < passes; first += kPassesPerSet) {
      const auto count = static_cast<uint32_t>(std::min(kPassesPerSet, passes - first));
      const WGPUQuerySetDescriptor descriptor{.type = WGPUQueryType_Timestamp, .count = 2 * count};
      const QuerySetHandle queries(connection_.call(wgpuDeviceCreateQuerySet, connection_.device(), &descriptor));
      const EncoderHandle encoder = connection_.begin_commands();
      for (uint32_t i = 0; i < count; ++i) {
        const WGPUComputePassTimestampWrites timestamps{queries.get(), 2 * i, 2 * i + 1};
        const WGPUComputePassDescriptor timed{.timestampWrites = &timestamps};
        const PassHandle pass(connection_.call(wgpuCommandEncoderBeginComputePass, encoder.get(), &timed));
        encode(pass.get(), passes == 1 ? dispatches : dispatches.subspan(first + i, 1));
        connection_.call(wgpuComputePassEncoderEnd, pass.get());
      }
      connection_.call(wgpuCommandEncoderResolveQuerySet, encoder.get(), queries.get(), 0, 2 * count, results,
                       2 * first * sizeof(uint64_t));
      connection_.submit(encoder);
    }
  }

  Ticket start_read(WGPUBuffer buffer, std::span<std::byte> into, const std::function<void()>& then) {
    const auto download = std::make_shared<Download>(staging_.start_read(buffer, std::ssize(into)));
    const auto poll = [=, this] {
      if (!connection_.poll(download->data.mapped) || !connection_.poll(download->receipt.mapped)) return false;
      staging_.finish_read(std::move(*download), into);
      then();
      return true;
    };
    const auto wait = [=, this] {
      for (const Staged* staged : {&download->data, &download->receipt})
        connection_.wait(staged->mapped, staged->submission);
    };
    return add_request({poll, wait});
  }

  Ticket add_request(Request request) {
    const std::lock_guard lock(requests_mutex_);
    return requests_.add(std::make_shared<Request>(std::move(request)));
  }

  std::shared_ptr<Request> request_of(Ticket ticket) {
    const std::lock_guard lock(requests_mutex_);
    return requests_[ticket];
  }

  /// Recursive, since an upload calls a Source of the user.
  std::recursive_mutex mutex_;
  Connection connection_;
  Compiler compiler_{connection_};
  Staging staging_{connection_};
  Table<BufferId, BufferHandle> buffers_;
  Table<PipelineId, CompiledPipeline> pipelines_;
  Table<GroupId, GroupHandle> groups_;
  std::mutex requests_mutex_;
  Table<Ticket, std::shared_ptr<Request>> requests_;
};

}  // namespace

std::shared_ptr<host::Device> open(bool default_limits) { return std::make_shared<Device>(default_limits); }

bool is_lost(const host::Device& device) { return dynamic_cast<const Device&>(device).is_lost(); }

}  // namespace kiln::webgpu
