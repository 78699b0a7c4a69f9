// The tasks that hosts start, behind the interface of kiln/host.h.
#include "api/guard.h"
#include "api/load.h"
#include "api/task_driver.h"
#include "checks/benchmark.h"
#include "checks/profile.h"
#include "checks/verify.h"
#include "tune/tune.h"

namespace kiln::host {
namespace {

using api::start;

Task<> read_status(runtime::Status status) {
  Waits waits;
  status.start_reading(waits);
  co_await waits;
  status.check();
}

/// Keeps `worker` for its task, whatever takes its place meanwhile.
Task<> work_in_background(Session worker) {
  Session::State& state = runtime::Access::state(worker);
  if (!state.background.empty()) co_await state.next_in_background();
}

}  // namespace

std::unique_ptr<DriverFor<Session>> start_load(std::shared_ptr<const Source> model, const SessionOptions& options,
                                               const OpenGpu& open_gpu) {
  return start(api::load(api::reader_of(std::move(model), options), options, open_gpu), {}, options.device);
}

std::unique_ptr<DriverFor<Session>> start_load(const Operator& model, const SessionOptions& options,
                                               const OpenGpu& open_gpu) {
  return start(api::load(api::reader_of(model), options, open_gpu), {}, options.device);
}

std::unique_ptr<DriverFor<std::vector<Tensor>>> start_run(const Session& session, Inputs inputs,
                                                          std::vector<int> outputs) {
  return start(api::run(session, std::move(inputs), std::move(outputs)), session);
}

std::unique_ptr<Driver> start_status(const Tensor& tensor) {
  const runtime::Status status = runtime::status_of(tensor);
  return status.size() == 0 ? nullptr : start(read_status(status), {}, {});
}

bool has_background_work(const Session& session) {
  const auto lock = runtime::lock(session);
  return !runtime::Access::state(api::active(session)).background.empty();
}

std::unique_ptr<Driver> start_background_work(const Session& session) {
  return start(work_in_background(api::active(session)), session);
}

std::unique_ptr<DriverFor<Tuning>> start_tune(const Session& session, TuneOptions options) {
  return start(tune::tune(api::active(session), options), session);
}

std::unique_ptr<DriverFor<Verification>> start_verify(const Session& session, Trial trial) {
  return start(checks::verify(api::active(session), std::move(trial)), session);
}

std::unique_ptr<DriverFor<Profile>> start_profile(const Session& session, Trial trial, Clock now) {
  return start(checks::profile(api::active(session), std::move(trial), now), session);
}

std::unique_ptr<DriverFor<Benchmark>> start_benchmark(const Session& session, Trial trial, bool check,
                                                      Benchmark::Times loading, Clock now) {
  return start(checks::benchmark(api::active(session), std::move(trial), check, loading, now), session);
}

}  // namespace kiln::host
