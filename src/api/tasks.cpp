#include "api/guard.h"
#include "checks/benchmarking.h"
#include "checks/profiling.h"
#include "kiln/host.h"
#include "runtime/loading.h"

namespace kiln::host {
namespace {

template <class Job, class Result>
class JobTask final : public Task<Result> {
 public:
  JobTask(std::shared_ptr<Job> job, Result (Job::*take)()) : job_(std::move(job)), take_(take) {}

  std::optional<Ticket> advance() override {
    const exec::Waits::Request* pending = job_->advance();
    return pending ? std::optional(pending->ticket) : std::nullopt;
  }
  Result take() override { return (*job_.*take_)(); }

 private:
  std::shared_ptr<Job> job_;
  Result (Job::*take_)();
};

template <class Job, class Result, class... Args>
std::unique_ptr<Task<Result>> start(Result (Job::*take)(), Args&&... args) {
  return std::make_unique<JobTask<Job, Result>>(runtime::make_guarded<Job>(std::forward<Args>(args)...), take);
}

class StatusReading final : public runtime::Job {
 public:
  explicit StatusReading(runtime::Status status) : status_(std::move(status)) { status_.start_reading(waits); }
  bool take() { return status_.size() == 0; }

 private:
  bool step() override {
    status_.check();
    return true;
  }

  runtime::Status status_;
};

}  // namespace

std::unique_ptr<Task<Session>> start_load(std::shared_ptr<const Source> model, const SessionOptions& options) {
  return start(&runtime::Loading::take, std::move(model), options);
}

std::unique_ptr<Task<std::vector<Tensor>>> start_run(const Session& session, std::vector<Tensor> inputs,
                                                     std::vector<int> outputs) {
  return start(&runtime::GuardedRun::take_outputs, session, std::move(inputs),
               runtime::RunSettings{.outputs = std::move(outputs)});
}

std::unique_ptr<Task<bool>> start_status(const Tensor& tensor) {
  const runtime::Lock lock;
  const runtime::Status& status = runtime::status_of(tensor);
  return status.size() == 0 ? nullptr : start(&StatusReading::take, status);
}

std::unique_ptr<Task<Verification>> start_verify(const Session& session, Trial trial) {
  return start(&runtime::Verifying::take, runtime::active(session), std::move(trial));
}

std::unique_ptr<Task<Profile>> start_profile(const Session& session, Trial trial, Clock now) {
  return start(&runtime::Profiling::take, runtime::active(session), std::move(trial), now);
}

std::unique_ptr<Task<Benchmark>> start_benchmark(const Session& session, Trial trial, bool check,
                                                 Benchmark::Times loading, Clock now) {
  return start(&runtime::Benchmarking::take, runtime::active(session), std::move(trial), check, loading, now);
}

}  // namespace kiln::host
