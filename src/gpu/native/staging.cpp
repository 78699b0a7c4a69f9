#include "gpu/native/staging.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "gpu/buffer_pool.h"

namespace kiln::gpu::native {
namespace {

constexpr int64_t kPieceBytes = 4 << 20;
constexpr size_t kUploadBuffers = 8;
constexpr size_t kIdleReadBuffers = 4;
constexpr int64_t kSmallestReadBuffer = 64 << 10;

}  // namespace

void Staging::upload(WGPUBuffer to, int64_t size, FunctionRef<void(int64_t, std::span<std::byte>)> fill) {
  for (int64_t offset = 0; offset < size; offset += kPieceBytes) {
    const int64_t length = std::min(kPieceBytes, size - offset);
    const int64_t padded = round_up(length, 4);
    Staged staged{mapped_upload_buffer()};
    WGPUBuffer buffer = staged.buffer.get();
    auto* const piece = static_cast<std::byte*>(wgpuBufferGetMappedRange(buffer, 0, kPieceBytes));
    fill(offset, {piece, static_cast<size_t>(length)});
    std::fill(piece + length, piece + padded, std::byte{0});
    wgpuBufferUnmap(buffer);
    staged.submission = connection_.submit_copy(buffer, to, offset, padded);
    wgpuBufferMapAsync(buffer, WGPUMapMode_Write, 0, kPieceBytes, staged.mapped.on_map());
    uploads_.push_back(std::move(staged));
  }
}

int64_t Staging::bytes() const {
  int64_t total = std::ssize(uploads_) * kPieceBytes;
  for (const BufferHandle& buffer : idle_reads_) total += static_cast<int64_t>(wgpuBufferGetSize(buffer.get()));
  return total;
}

BufferHandle Staging::mapped_upload_buffer() {
  if (uploads_.size() == kUploadBuffers) connection_.wait(uploads_.front().mapped, uploads_.front().submission);
  if (uploads_.empty() || !connection_.poll(uploads_.front().mapped)) {
    return connection_.create_buffer(kPieceBytes, WGPUBufferUsage_MapWrite | WGPUBufferUsage_CopySrc, /*mapped=*/true);
  }
  BufferHandle buffer = std::move(uploads_.front().buffer);
  uploads_.pop_front();
  return buffer;
}

Staged Staging::start_read(WGPUBuffer from, int64_t size) {
  const int64_t padded = round_up(size, 4);
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(padded)) / 4);
  const int64_t capacity =
      std::min(round_up(padded, std::max(step, kSmallestReadBuffer)), connection_.info().max_buffer_bytes);
  const auto idle = std::find_if(idle_reads_.begin(), idle_reads_.end(), [&](const BufferHandle& buffer) {
    return wgpuBufferGetSize(buffer.get()) == capacity;
  });
  Staged staged;
  if (idle == idle_reads_.end()) {
    staged.buffer = connection_.create_buffer(capacity, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
  } else {
    staged.buffer = std::move(*idle);
    idle_reads_.erase(idle);
  }
  staged.submission = connection_.submit_copy(from, staged.buffer.get(), 0, padded);
  wgpuBufferMapAsync(staged.buffer.get(), WGPUMapMode_Read, 0, padded, staged.mapped.on_map());
  connection_.check("read from the GPU");
  return staged;
}

void Staging::finish_read(Staged staged, std::span<std::byte> into) {
  const void* const bytes = wgpuBufferGetConstMappedRange(staged.buffer.get(), 0, round_up(std::ssize(into), 4));
  std::memcpy(into.data(), bytes, into.size());
  wgpuBufferUnmap(staged.buffer.get());
  if (idle_reads_.size() == kIdleReadBuffers) idle_reads_.erase(idle_reads_.begin());
  idle_reads_.push_back(std::move(staged.buffer));
}

}  // namespace kiln::gpu::native
