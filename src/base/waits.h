#pragma once

#include <memory>
#include <vector>

#include "kiln/device.h"

namespace kiln {

/// Requests to devices, for a Task to `co_await`. Those left at its end are abandoned.
class Waits {
 public:
  struct Request {
    std::shared_ptr<host::Device> device;
    host::Ticket ticket{};
    /// What the device writes to.
    std::shared_ptr<const void> destination;
  };

  Waits() = default;
  Waits(const std::shared_ptr<host::Device>& device, host::Ticket ticket) { add({device, ticket}); }
  Waits(Waits&&) = default;
  ~Waits();

  void add(Request request);
  /// A request that is not done, if there is one. Throws the cause of one that failed.
  const Request* pending();

 private:
  std::vector<Request> requests_;
};

/// Done when the device has finished all that was submitted so far.
Waits work_done(const std::shared_ptr<host::Device>& device);

}  // namespace kiln
