#include "exec/buffer_io.h"

#include <algorithm>

namespace kiln::exec {

std::shared_ptr<const std::byte> start_read(const Buffer& buffer, int64_t size, Waits& waits) {
  const auto length = static_cast<size_t>(size);
  const std::shared_ptr<std::byte> bytes(new std::byte[length], [](const std::byte* data) { delete[] data; });
  const auto& device = buffer.pool->device();
  for (int64_t done = 0; done < size;) {
    const Buffer& piece = *locate(buffer, done).first;
    const int64_t count = std::min(piece.capacity, size - done);
    waits.add({device, device->read(piece.id, {bytes.get() + done, static_cast<size_t>(count)}), bytes});
    done += count;
  }
  return bytes;
}

Task<> writes_done(std::vector<BufferRef> buffers) {
  // From the end, since files tend to arrive in the order of use.
  for (; !buffers.empty(); buffers.pop_back()) {
    if (!buffers.back()) continue;
    const auto& device = buffers.back()->pool->device();
    while (const std::optional<host::Ticket> ticket = device->await_write(buffers.back()->id))
      co_await Waits(device, *ticket);
  }
}

}  // namespace kiln::exec
