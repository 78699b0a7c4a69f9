#include "backend/webgpu/staging.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/arithmetic.h"

namespace kiln::webgpu {
namespace {

constexpr int64_t kPieceBytes = 4 << 20;
constexpr size_t kUploadBuffers = 8;
constexpr size_t kIdleReadBuffers = 8;
constexpr int64_t kReceiptBytes = 4;
constexpr int64_t kSmallestReadBuffer = 64 << 10;
constexpr std::chrono::seconds kIdleTime{2};

}  // namespace

Staging::~Staging() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  wake_.notify_one();
  trimmer_.join();
}

void Staging::upload(WGPUBuffer to, int64_t size, FunctionRef<void(int64_t, std::span<std::byte>)> fill) {
  for (int64_t offset = 0; offset < size; offset += kPieceBytes) {
    const int64_t length = std::min(kPieceBytes, size - offset);
    const int64_t padded = round_up(length, 4);
    Staged staged{mapped_upload_buffer()};
    WGPUBuffer buffer = staged.buffer.get();
    auto* const piece = static_cast<std::byte*>(connection_.call(wgpuBufferGetMappedRange, buffer, 0, kPieceBytes));
    fill(offset, {piece, static_cast<size_t>(length)});
    std::fill(piece + length, piece + padded, std::byte{0});
    connection_.call(wgpuBufferUnmap, buffer);
    staged.submission = connection_.submit_copy(buffer, to, offset, padded);
    connection_.call(wgpuBufferMapAsync, buffer, WGPUMapMode_Write, 0, kPieceBytes, staged.mapped.on_map());
    keep(uploads_, std::move(staged));
  }
}

int64_t Staging::bytes() const {
  const std::lock_guard lock(mutex_);
  int64_t total = std::ssize(uploads_) * kPieceBytes;
  for (const Staged& idle : idle_reads_) total += static_cast<int64_t>(wgpuBufferGetSize(idle.buffer.get()));
  return total;
}

BufferHandle Staging::mapped_upload_buffer() {
  const std::lock_guard lock(mutex_);
  if (uploads_.size() == kUploadBuffers) connection_.wait(uploads_.front().mapped, uploads_.front().submission);
  if (uploads_.empty() || !connection_.poll(uploads_.front().mapped)) {
    return connection_.create_buffer(kPieceBytes, WGPUBufferUsage_MapWrite | WGPUBufferUsage_CopySrc, /*mapped=*/true);
  }
  // The latest that is ready, so that those which a steady trickle does not need fall idle.
  auto ready = uploads_.end() - 1;
  while (ready->mapped.status() != Signal::Status::Done) --ready;
  BufferHandle buffer = std::move(ready->buffer);
  uploads_.erase(ready);
  return buffer;
}

BufferHandle Staging::read_buffer(int64_t capacity) {
  const std::lock_guard lock(mutex_);
  const auto fits = [&](const Staged& idle) { return wgpuBufferGetSize(idle.buffer.get()) == capacity; };
  const auto idle = std::find_if(idle_reads_.rbegin(), idle_reads_.rend(), fits);
  if (idle == idle_reads_.rend())
    return connection_.create_buffer(capacity, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst);
  BufferHandle buffer = std::move(idle->buffer);
  idle_reads_.erase(std::next(idle).base());
  return buffer;
}

void Staging::keep(std::deque<Staged>& pool, Staged staged) {
  const std::lock_guard lock(mutex_);
  staged.last_used = std::chrono::steady_clock::now();
  pool.push_back(std::move(staged));
  if (idle_reads_.size() > kIdleReadBuffers) idle_reads_.pop_front();
  if (is_asleep_) wake_.notify_one();
}

void Staging::trim() {
  std::unique_lock lock(mutex_);
  while (!closing_) {
    is_asleep_ = uploads_.empty() && idle_reads_.empty();
    if (is_asleep_) {
      wake_.wait(lock);
      continue;
    }
    wake_.wait_for(lock, kIdleTime / 2);
    const auto expiry = std::chrono::steady_clock::now() - kIdleTime;
    const auto is_expired = [&](const Staged& staged) { return staged.last_used < expiry; };
    if (std::erase_if(uploads_, is_expired) + std::erase_if(idle_reads_, is_expired) > 0) connection_.maintain();
  }
}

Download Staging::start_read(WGPUBuffer from, int64_t size) {
  const int64_t padded = round_up(size, 4);
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(padded)) / 4);
  const int64_t capacity =
      std::min(round_up(padded, std::max(step, kSmallestReadBuffer)), connection_.info().max_buffer_bytes);
  Download download{{read_buffer(capacity)}, {read_buffer(kReceiptBytes)}};
  auto& [data, receipt, submits] = download;
  const EncoderHandle encoder = connection_.begin_commands();
  connection_.call(wgpuCommandEncoderCopyBufferToBuffer, encoder.get(), from, 0, data.buffer.get(), 0, padded);
  data.submission = receipt.submission = connection_.submit(encoder, receipt.buffer.get());
  submits = connection_.submits();
  connection_.call(wgpuBufferMapAsync, data.buffer.get(), WGPUMapMode_Read, 0, padded, data.mapped.on_map());
  connection_.call(wgpuBufferMapAsync, receipt.buffer.get(), WGPUMapMode_Read, 0, kReceiptBytes,
                   receipt.mapped.on_map());
  connection_.check("read from the GPU");
  return download;
}

void Staging::finish_read(Download download, std::span<std::byte> into) {
  uint32_t counted = 0;
  copy_out(std::move(download.receipt), std::as_writable_bytes(std::span(&counted, 1)));
  connection_.check_receipt(counted, download.submits);
  copy_out(std::move(download.data), into);
}

void Staging::copy_out(Staged staged, std::span<std::byte> into) {
  const void* const bytes =
      connection_.call(wgpuBufferGetConstMappedRange, staged.buffer.get(), 0, round_up(std::ssize(into), 4));
  std::memcpy(into.data(), bytes, into.size());
  connection_.call(wgpuBufferUnmap, staged.buffer.get());
  keep(idle_reads_, std::move(staged));
}

}  // namespace kiln::webgpu
