#pragma once

#include "api/guard.h"
#include "runtime/driver.h"

// Tasks behind the interface of kiln/host.h.
namespace kiln::api {

template <class Result>
class TaskDriver final : public host::DriverFor<Result> {
 public:
  TaskDriver(Task<Result>&& task, const std::optional<Session>& session, const std::optional<Device>& device)
      : task_(std::move(task)), driver_(task_, session, device) {}

  std::optional<host::Ticket> advance() override {
    const Waits::Request* request = driver_.advance();
    return request ? std::optional(request->ticket) : std::nullopt;
  }
  Result take() override { return task_.take(); }

 private:
  Task<Result> task_;
  runtime::Driver driver_;
};

template <class Result>
std::unique_ptr<host::DriverFor<Result>> start(Task<Result>&& task, const std::optional<Session>& session,
                                               const std::optional<Device>& device) {
  return std::make_unique<TaskDriver<Result>>(std::move(task), session, device);
}

template <class Result>
std::unique_ptr<host::DriverFor<Result>> start(Task<Result>&& task, const Session& session) {
  return start(std::move(task), session, runtime::Access::state(active(session)).device);
}

}  // namespace kiln::api
