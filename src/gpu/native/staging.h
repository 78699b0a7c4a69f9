#pragma once

#include <deque>
#include <vector>

#include "base/function_ref.h"
#include "gpu/native/connection.h"

namespace kiln::gpu::native {

/// A mappable buffer, on its way to being mapped.
struct Staged {
  BufferHandle buffer;
  WGPUSubmissionIndex submission = 0;
  Signal mapped;
};

/// Transfers through mapped buffers, which are reused: making one costs more than filling it.
class Staging {
 public:
  /// Uploads smaller than this are better left to the queue.
  static constexpr int64_t kLargeUpload = 256 << 10;

  explicit Staging(Connection& connection) : connection_(connection) {}

  /// `fill` gives the data piece by piece. It blocks while all upload buffers are in flight.
  void upload(WGPUBuffer to, int64_t size, FunctionRef<void(int64_t offset, std::span<std::byte> piece)> fill);

  Staged start_read(WGPUBuffer from, int64_t size);
  /// Once `staged` is mapped.
  void finish_read(Staged staged, std::span<std::byte> into);
  int64_t bytes() const;

 private:
  BufferHandle mapped_upload_buffer();

  Connection& connection_;
  std::deque<Staged> uploads_;  // the next to be mapped first
  std::vector<BufferHandle> idle_reads_;
};

}  // namespace kiln::gpu::native
