#pragma once

#include <map>
#include <memory>
#include <vector>

#include "base/arithmetic.h"
#include "base/mutex.h"
#include "kiln/device.h"
#include "kiln/error.h"

namespace kiln::exec {

/// The size with which a tensor of this many bytes is bound.
constexpr int64_t padded_size(int64_t bytes) { return bytes == 0 ? 16 : round_up(bytes, 16); }

class BufferPool;
struct View;

struct Buffer {
  BufferPool* pool = nullptr;
  host::BufferId id{};
  int64_t capacity = 0;
  /// Never used twice in a pool, unlike the device's ids.
  uint64_t serial = 0;
  /// The host's own, which Kiln neither writes nor destroys.
  bool foreign = false;
  /// Set where the tensor is not dense but lies in a cache's buffer: see kv_cache.h.
  std::shared_ptr<const View> view;
  /// Where it is larger than the device allows, the buffers that it consists of. Each holds whole bindings.
  std::vector<std::shared_ptr<const Buffer>> pieces;
};

/// As much from `offset` on as a kernel can bind, which keeps its bind group valid while a tensor changes size.
host::BufferRange range_of(const Buffer& buffer, int64_t offset = 0);

/// The buffer that holds a byte, which is a piece or `buffer` itself, and the byte's offset there.
std::pair<const Buffer*, int64_t> locate(const Buffer& buffer, int64_t offset);

/// In bytes.
struct BufferLimits {
  int64_t binding = 0;
  int64_t buffer = 0;
};

/// The device could not make a buffer.
struct AllocationError : Error {
  using Error::Error;
};

/// Keeps its pool, and so its device, alive.
using BufferRef = std::shared_ptr<const Buffer>;

/// Makes and counts all of a device's buffers, and keeps released ones for reuse. A buffer may be reused while
/// submitted work still names it, since the device takes calls in order. Any thread may use it, or release.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  BufferPool(std::shared_ptr<host::Device> device, BufferLimits limits, bool poisons);
  BufferPool(const BufferPool&) = delete;
  BufferPool& operator=(const BufferPool&) = delete;
  ~BufferPool() { trim(); }

  const std::shared_ptr<host::Device>& device() const { return device_; }

  int64_t max_binding_bytes() const { return limits_.binding; }

  /// Of exactly this size, and destroyed when released.
  BufferRef create(int64_t size, host::Usage usage = host::Usage::Storage);
  /// Of at least this size, and returned to the pool when released.
  BufferRef acquire(int64_t size);
  BufferRef wrap(host::BufferId id, int64_t capacity);
  /// A pooled buffer of at least `size` bytes that starts like `from`.
  BufferRef copy(const Buffer& from, int64_t size);

  /// `size` rounded up by at most an eighth, or if small to a power of two, so that sizes which differ a little share
  /// buffers.
  int64_t size_class(int64_t size) const;
  /// Fills the buffer with NaN, if the pool was made to.
  void poison(const Buffer& buffer);
  /// Destroys the idle buffers.
  void trim();
  /// Destroys those that have been idle since the call before, and says whether any are left. Hosts call it on a timer.
  bool sweep();

  int64_t held_bytes() const;
  int64_t peak_bytes() const;

 private:
  struct Idle {
    Buffer buffer;
    uint64_t released_at = 0;
  };

  BufferRef acquire_pieces(int64_t size);
  Buffer allocate(int64_t size, host::Usage usage);
  void destroy(const Buffer& buffer);
  void release(const Buffer& buffer);
  void evict_oldest();
  BufferRef share(const Buffer& buffer, void (BufferPool::*on_release)(const Buffer&));

  std::shared_ptr<host::Device> device_;
  BufferLimits limits_;
  bool poisons_;
  mutable RecursiveMutex mutex_;
  // By capacity and serial. Taking the lowest serial makes runs meet the same buffers, and so the same bind groups,
  // whatever the order in which the caller lets go of them.
  std::map<std::pair<int64_t, uint64_t>, Idle> idle_;
  uint64_t clock_ = 0;
  uint64_t swept_at_ = 0;
  int64_t held_ = 0;
  int64_t peak_ = 0;
  int64_t idle_bytes_ = 0;
  int64_t lent_bytes_ = 0;
  int64_t most_lent_bytes_ = 0;
};

}  // namespace kiln::exec
