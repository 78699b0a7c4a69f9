#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <thread>

#include "backend/webgpu/connection.h"
#include "base/function_ref.h"

namespace kiln::webgpu {

/// A mappable buffer, on its way to being mapped.
struct Staged {
  BufferHandle buffer;
  WGPUSubmissionIndex submission = 0;
  Signal mapped;
  std::chrono::steady_clock::time_point last_used;
};

/// A buffer's bytes, and the count of submits that proves them to be fresh.
struct Download {
  Staged data;
  Staged receipt;
  uint32_t submits = 0;
};

/// Transfers through mapped buffers, which are reused: making one costs more than filling it. A thread frees
/// those that have not been used for a while.
class Staging {
 public:
  /// Uploads smaller than this are better left to the queue.
  static constexpr int64_t kLargeUpload = 256 << 10;

  explicit Staging(Connection& connection) : connection_(connection), trimmer_([this] { trim(); }) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  /// `fill` gives the data piece by piece. It blocks while all upload buffers are in flight.
  void upload(WGPUBuffer to, int64_t size, FunctionRef<void(int64_t offset, std::span<std::byte> piece)> fill);

  Download start_read(WGPUBuffer from, int64_t size);
  /// Once both of its buffers are mapped.
  void finish_read(Download download, std::span<std::byte> into);
  int64_t bytes() const;

 private:
  BufferHandle mapped_upload_buffer();
  BufferHandle read_buffer(int64_t capacity);
  void copy_out(Staged staged, std::span<std::byte> into);
  void keep(std::deque<Staged>& pool, Staged staged);
  void trim();

  Connection& connection_;
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  // In both, the least recently used is first.
  std::deque<Staged> uploads_;
  std::deque<Staged> idle_reads_;
  bool is_asleep_ = false;
  bool closing_ = false;
  std::thread trimmer_;
};

}  // namespace kiln::webgpu
