#include "exec/buffer_pool.h"

#include <algorithm>
#include <bit>

#include "base/blob.h"
#include "base/error.h"

namespace kiln::exec {
namespace {

constexpr int64_t kSmallestClass = 256;
constexpr int64_t kSmallBytes = 64 << 10;
constexpr size_t kMaxIdleBuffers = 1024;
// Idle buffers may take this much, or twice the most that was ever in use at once, so that any steady run fits.
constexpr int64_t kIdleAllowance = 32 << 20;

}  // namespace

host::BufferRange range_of(const Buffer& buffer, int64_t offset) {
  const int64_t size = std::min(buffer.capacity / 4 * 4 - offset, buffer.pool->max_binding_bytes());
  return {buffer.id, static_cast<uint32_t>(offset), static_cast<uint32_t>(size)};
}

std::pair<const Buffer*, int64_t> locate(const Buffer& buffer, int64_t offset) {
  if (buffer.pieces.empty()) return {&buffer, offset};
  const int64_t piece_bytes = buffer.pieces[0]->capacity;
  return {buffer.pieces.at(offset / piece_bytes).get(), offset % piece_bytes};
}

BufferPool::BufferPool(std::shared_ptr<host::Device> device, BufferLimits limits, bool poisons)
    : device_(std::move(device)), limits_(limits), poisons_(poisons) {}

BufferRef BufferPool::create(int64_t size, host::Usage usage) {
  const std::lock_guard lock(mutex_);
  BufferRef buffer = share(allocate(size, usage), &BufferPool::destroy);
  poison(*buffer);
  return buffer;
}

BufferRef BufferPool::acquire(int64_t size) {
  const std::lock_guard lock(mutex_);
  if (size > limits_.buffer) return acquire_pieces(size);
  const int64_t capacity = size_class(size);
  Buffer buffer;
  if (const auto found = idle_.lower_bound({capacity, 0}); found != idle_.end() && found->first.first == capacity) {
    buffer = found->second.buffer;
    idle_.erase(found);
    idle_bytes_ -= capacity;
  } else {
    buffer = allocate(capacity, host::Usage::Storage);
  }
  lent_bytes_ += capacity;
  most_lent_bytes_ = std::max(most_lent_bytes_, lent_bytes_);
  BufferRef shared = share(buffer, &BufferPool::release);
  poison(buffer);
  return shared;
}

BufferRef BufferPool::acquire_pieces(int64_t size) {
  const int64_t piece_bytes = limits_.buffer / limits_.binding * limits_.binding;
  Buffer whole{.pool = this, .capacity = size};
  for (int64_t left = size; left > 0; left -= piece_bytes) whole.pieces.push_back(acquire(std::min(left, piece_bytes)));
  return std::make_shared<const Buffer>(std::move(whole));
}

BufferRef BufferPool::wrap(host::BufferId id, int64_t capacity) {
  const std::lock_guard lock(mutex_);
  return share({.pool = this, .id = id, .capacity = capacity, .serial = ++clock_, .foreign = true}, nullptr);
}

BufferRef BufferPool::copy(const Buffer& from, int64_t size) {
  BufferRef to = acquire(size);
  require(to->pieces.empty(), "cannot copy a buffer of ", size, " bytes: the limit is ", limits_.buffer);
  if (const int64_t bytes = std::min(from.capacity, size) / 4 * 4; bytes > 0) device_->copy(from.id, to->id, bytes);
  return to;
}

int64_t BufferPool::size_class(int64_t size) const {
  const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size)));
  const int64_t step = std::max(size < kSmallBytes ? power : power / 8, kSmallestClass);
  return std::max(size, std::min(round_up(size, step), limits_.binding));
}

void BufferPool::poison(const Buffer& buffer) {
  // All ones is a NaN in float32, float16 and bfloat16 alike.
  if (poisons_) device_->write(buffer.id, Bytes(static_cast<size_t>(buffer.capacity), std::byte{0xff}));
}

void BufferPool::trim() {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, idle] : idle_) destroy(idle.buffer);
  idle_.clear();
  idle_bytes_ = 0;
  most_lent_bytes_ = lent_bytes_;
}

bool BufferPool::sweep() {
  const std::lock_guard lock(mutex_);
  const auto is_stale = [&](const auto& entry) { return entry.second.released_at <= swept_at_; };
  for (auto stale = std::ranges::count_if(idle_, is_stale); stale > 0; --stale) evict_oldest();
  swept_at_ = clock_;
  return !idle_.empty();
}

int64_t BufferPool::held_bytes() const {
  const std::lock_guard lock(mutex_);
  return held_;
}

int64_t BufferPool::peak_bytes() const {
  const std::lock_guard lock(mutex_);
  return peak_;
}

Buffer BufferPool::allocate(int64_t size, host::Usage usage) {
  host::BufferId id{};
  try {
    id = device_->create_buffer(size, usage);
  } catch (const Error& error) {
    if (idle_.empty())
      throw AllocationError(cat(error.what(), "; ", size, " bytes were needed beside the ", held_, " in use"));
    trim();
    return allocate(size, usage);
  }
  held_ += size;
  peak_ = std::max(peak_, held_);
  return {.pool = this, .id = id, .capacity = size, .serial = ++clock_};
}

void BufferPool::destroy(const Buffer& buffer) {
  const std::lock_guard lock(mutex_);
  device_->destroy_buffer(buffer.id);
  held_ -= buffer.capacity;
}

void BufferPool::release(const Buffer& buffer) {
  const std::lock_guard lock(mutex_);
  lent_bytes_ -= buffer.capacity;
  idle_bytes_ += buffer.capacity;
  idle_[{buffer.capacity, buffer.serial}] = {buffer, ++clock_};
  while (idle_.size() > kMaxIdleBuffers || idle_bytes_ > std::max(kIdleAllowance, 2 * most_lent_bytes_)) evict_oldest();
}

void BufferPool::evict_oldest() {
  const auto oldest = std::min_element(idle_.begin(), idle_.end(), [](const auto& a, const auto& b) {
    return a.second.released_at < b.second.released_at;
  });
  idle_bytes_ -= oldest->second.buffer.capacity;
  destroy(oldest->second.buffer);
  idle_.erase(oldest);
}

BufferRef BufferPool::share(const Buffer& buffer, void (BufferPool::*on_release)(const Buffer&)) {
  return {new Buffer(buffer), [pool = shared_from_this(), on_release](const Buffer* released) mutable {
            if (on_release) (*pool.*on_release)(*released);
            delete released;
            pool.reset();  // weak references would keep this deleter, and with it the device
          }};
}

}  // namespace kiln::exec
