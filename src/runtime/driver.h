#pragma once

#include <functional>

#include "base/task.h"
#include "kiln/kiln.h"

namespace kiln::runtime {

/// Takes a task through its steps for a host, each of them under the lock of the session that it works on.
class Driver {
 public:
  /// `session` is the one that the user holds. Where the task yields, `device` is asked whether the host wants its
  /// thread back.
  Driver(AnyTask& task, std::optional<Session> session, std::optional<Device> device = {});
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  /// Destroys the task, with its result.
  ~Driver();

  /// Works until the task is finished, or must wait for the returned request. `is_aborted` is asked before each step.
  const Waits::Request* advance(const std::function<bool()>& is_aborted = {});

 private:
  AnyTask& task_;
  std::optional<Session> session_;
  std::optional<Device> device_;
  Waits turn_;
  bool is_done_ = false;
  bool has_failed_ = false;
};

/// For hosts that can block.
template <class Result>
Result finish(const std::optional<Session>& session, Task<Result> task, const std::function<bool()>& is_aborted = {}) {
  Driver driver(task, session);
  while (const Waits::Request* request = driver.advance(is_aborted)) request->device->wait(request->ticket);
  return task.take();
}

}  // namespace kiln::runtime
