#include "runtime/driver.h"

#include "base/error.h"
#include "runtime/session.h"

namespace kiln::runtime {
namespace {

std::unique_lock<RecursiveMutex> lock_if_any(const std::optional<Session>& session) {
  return session ? std::unique_lock(Access::state(*session).mutex) : std::unique_lock<RecursiveMutex>();
}

}  // namespace

Driver::Driver(AnyTask& task, std::optional<Session> session, std::optional<Device> device)
    : task_(task), session_(std::move(session)), device_(std::move(device)) {
  if (session_) ++Access::state(*session_).drivers;
}

Driver::~Driver() {
  const auto lock = lock_if_any(session_);
  if (session_) --Access::state(*session_).drivers;
  const AnyTask destroyed = std::move(task_);
}

const Waits::Request* Driver::advance(const std::function<bool()>& is_aborted) {
  require(!std::exchange(has_failed_, true), "the task has already failed");
  const Waits::Request* request = turn_.pending();
  while (!request && !is_done_) {
    if (is_aborted && is_aborted()) fail("the run was aborted");
    const auto lock = lock_if_any(session_);
    const Suspension suspension = task_.resume();
    is_done_ = suspension.kind == Suspension::Kind::Done;
    request = suspension.request;
    if (suspension.kind != Suspension::Kind::Yield || !device_) continue;
    const auto& device = context_of(*device_).device;
    if (const std::optional<host::Ticket> turn = device->await_turn()) turn_.add({device, *turn});
    request = turn_.pending();
  }
  has_failed_ = false;
  return request;
}

}  // namespace kiln::runtime
