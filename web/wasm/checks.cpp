// The exports behind web/src/api/checks.ts. A trial is put together call by call, and the next start takes it.
#include <utility>

#include "exports.h"

namespace kiln::web {
namespace {

Trial trial;

template <class Result>
std::string text_of(const Result& result) {
  return to_json(result);
}

/// The profile, then its trace.
std::string text_of(const Profile& profile) { return '[' + to_json(profile) + ',' + to_trace(profile) + ']'; }

template <class Result, class... Args>
Job* job_of(std::unique_ptr<host::DriverFor<Result>> (*start)(const Session&, Trial, Args...), const Session& session,
            std::type_identity_t<Args>... args) {
  return started([start, session, taken = take_trial(), args...](Job& job) {
    job.driver = start(session, taken, args...);
    job.take_json = [](const Job& done) { return text_of(done.take<Result>()); };
  });
}

}  // namespace

Trial take_trial() { return std::exchange(trial, {}); }

/// A negative number asks for the default.
KILN_EXPORT(newTrial) void kiln_new_trial(std::size_t frames, std::uint32_t seed, int runs, double tolerance) {
  guarded([&] {
    trial = {.frames = std::vector<NamedTensors>(frames), .seed = seed};
    if (runs >= 0) trial.runs = runs;
    if (tolerance >= 0) trial.tolerance = tolerance;
  });
}

KILN_EXPORT(addTrialInput) void kiln_add_trial_input(std::size_t frame, std::size_t name_size, const Tensor* tensor) {
  guarded([&] { trial.frames.at(frame).emplace(scratch_text(name_size), *tensor); });
}

KILN_EXPORT(addTrialState) void kiln_add_trial_state(std::size_t size) {
  guarded([&] { add_scratch_pair(trial.state, size); });
}

KILN_EXPORT(startVerify) Job* kiln_start_verify(const Session* session) {
  return guarded([&] { return job_of(host::start_verify, *session); });
}

KILN_EXPORT(startProfile) Job* kiln_start_profile(const Session* session) {
  return guarded([&] { return job_of(host::start_profile, *session, [] { return js::now(); }); });
}

KILN_EXPORT(startBenchmark)
Job* kiln_start_benchmark(const Session* session, bool check, double device_ms, double create_ms) {
  return guarded([&] {
    return job_of(host::start_benchmark, *session, check, {.device_ms = device_ms, .create_ms = create_ms},
                  [] { return js::now(); });
  });
}

KILN_EXPORT(takeCheck) void kiln_take_check(Job* job) {
  guarded([&] {
    const std::string json = job->take_json(*job);
    js::reply(json.data(), json.size());
  });
}

}  // namespace kiln::web
