#include "base/task.h"

#include <new>
#include <stdexcept>

#include "base/error.h"

namespace kiln {

Promise::~Promise() = default;

void Promise::unhandled_exception() noexcept { error_ = std::current_exception(); }

// Each call walks down from the outermost task. Handing control from one coroutine to the next would need tail calls,
// which WebAssembly lacks in older browsers.
Suspension Promise::resume() noexcept {
  do {
    if (child_) {
      if (const Suspension suspension = child_->resume(); suspension.kind != Suspension::Kind::Done) return suspension;
    } else if (waits_) {
      try {
        if (const Waits::Request* request = waits_->pending()) return {Suspension::Kind::Wait, request};
      } catch (...) {
        unhandled_exception();
      }
    }
    child_ = nullptr;
    waits_ = nullptr;
    handle.resume();
  } while (child_);
  if (handle.done()) return {Suspension::Kind::Done};
  return {waits_ ? Suspension::Kind::Wait : Suspension::Kind::Yield};
}

void Promise::rethrow() {
  if (!error_) return;
  try {
    std::rethrow_exception(std::exchange(error_, nullptr));
  } catch (const std::bad_alloc&) {
    fail("out of host memory");
  } catch (const std::length_error&) {
    fail("out of host memory");
  }
}

AnyTask::~AnyTask() {
  if (promise_) promise_->handle.destroy();
}

Suspension AnyTask::resume() {
  const Suspension suspension = promise_->resume();
  promise_->rethrow();
  return suspension;
}

void AnyTask::finish() {
  for (Suspension at = resume(); at.kind != Suspension::Kind::Done; at = resume()) {
    if (at.request) at.request->device->wait(at.request->ticket);
  }
}

}  // namespace kiln
