#include "runtime/job.h"

#include "base/error.h"
#include "runtime/lock.h"

namespace kiln::runtime {

const exec::Waits::Request* Job::advance() {
  const Lock lock;
  require(!failed_, "the task has already failed");
  failed_ = true;
  const exec::Waits::Request* pending = nullptr;
  try {
    for (pending = awaited(); !pending && !finished_; pending = awaited()) finished_ = step();
  } catch (const std::bad_alloc&) {
    fail("out of host memory");
  } catch (const std::length_error&) {
    fail("out of host memory");
  }
  failed_ = false;
  return pending;
}

void Job::finish() {
  while (const exec::Waits::Request* pending = advance()) pending->device->wait(pending->ticket);
}

}  // namespace kiln::runtime
