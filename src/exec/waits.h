#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "exec/buffer_pool.h"

namespace kiln::exec {

/// The requests that a task has made and must see done before it goes on. It abandons those left at its end.
class Waits {
 public:
  struct Request {
    std::shared_ptr<host::Device> device;
    host::Ticket ticket{};
    /// What the device writes to.
    std::shared_ptr<const void> destination;
  };

  Waits() = default;
  Waits(const Waits&) = delete;
  Waits& operator=(const Waits&) = delete;
  ~Waits();

  void add(Request request) { requests_.push_back(std::move(request)); }
  void take_over(Waits& other) {
    for (Request& request : std::exchange(other.requests_, {})) add(std::move(request));
  }
  /// Starts reading the buffer's first bytes. The result holds them once nothing is pending.
  std::shared_ptr<const std::byte> read(const Buffer& buffer, int64_t size);
  /// Whether the buffer holds what was written to it. If not, a request for that is added.
  bool is_written(const Buffer& buffer);
  /// Whether the host wants its thread back, in which case a request for the next turn is added.
  bool gives_way(const std::shared_ptr<host::Device>& device);
  /// A request that is not done, if there is one. Throws the cause of one that failed.
  const Request* pending();

 private:
  std::vector<Request> requests_;
};

}  // namespace kiln::exec
