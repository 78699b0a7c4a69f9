#include "base/waits.h"

namespace kiln {

Waits::~Waits() {
  for (const Request& request : requests_) request.device->abandon(request.ticket);
}

void Waits::add(Request request) { requests_.push_back(std::move(request)); }

const Waits::Request* Waits::pending() {
  while (!requests_.empty()) {
    // Taken out first, since a poll that throws spends the ticket too.
    Request request = std::move(requests_.back());
    requests_.pop_back();
    if (!request.device->poll(request.ticket)) return &requests_.emplace_back(std::move(request));
  }
  return nullptr;
}

Waits work_done(const std::shared_ptr<host::Device>& device) { return {device, device->await_work()}; }

}  // namespace kiln
