#include "exec/waits.h"

#include <algorithm>

namespace kiln::exec {

Waits::~Waits() {
  for (const Request& request : requests_) request.device->abandon(request.ticket);
}

std::shared_ptr<const std::byte> Waits::read(const Buffer& buffer, int64_t size) {
  const auto length = static_cast<size_t>(size);
  const std::shared_ptr<std::byte> bytes(new std::byte[length], [](const std::byte* data) { delete[] data; });
  const auto& device = buffer.pool->device();
  for (int64_t done = 0; done < size;) {
    const Buffer& piece = *locate(buffer, done).first;
    const int64_t count = std::min(piece.capacity, size - done);
    add({device, device->read(piece.id, {bytes.get() + done, static_cast<size_t>(count)}), bytes});
    done += count;
  }
  return bytes;
}

bool Waits::is_written(const Buffer& buffer) {
  const auto& device = buffer.pool->device();
  const std::optional<host::Ticket> ticket = device->await_write(buffer.id);
  if (ticket) add({device, *ticket});
  return !ticket;
}

bool Waits::gives_way(const std::shared_ptr<host::Device>& device) {
  const std::optional<host::Ticket> turn = device->await_turn();
  if (turn) add({device, *turn});
  return turn.has_value();
}

const Waits::Request* Waits::pending() {
  while (!requests_.empty()) {
    // Taken out first, since a poll that throws spends the ticket too.
    Request request = std::move(requests_.back());
    requests_.pop_back();
    if (!request.device->poll(request.ticket)) return &requests_.emplace_back(std::move(request));
  }
  return nullptr;
}

}  // namespace kiln::exec
