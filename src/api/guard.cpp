#include "api/guard.h"

#include <algorithm>

#include "base/error.h"
#include "checks/runs.h"
#include "checks/verify.h"
#include "kiln/host.h"
#include "runtime/plans/variants.h"
#include "runtime/run.h"
#include "runtime/weights.h"
#include "tune/tune.h"

namespace kiln {
namespace api {
namespace {

using runtime::Access;

/// The back end cannot compile the model, or computes it wrongly.
struct Refusal : Error {
  using Error::Error;
};

Waits cpu_ready(const Guard& guard, const Candidate& candidate) {
  return api::cpu_ready(Access::state(candidate.session).device, guard.threads);
}

Session twin_of(const Guard& guard, const Candidate& candidate, Backend backend) {
  return Access::make<Session>(Access::state(candidate.session).program(),
                               SessionOptions{.backend = backend, .threads = guard.threads});
}

std::shared_ptr<Candidate> next_after(const Guard& guard, Candidate& candidate) {
  const std::vector<Backend>& left = candidate.fallbacks;
  if (!candidate.next) {
    candidate.next =
        std::make_shared<Candidate>(twin_of(guard, candidate, left.front()), std::vector(left.begin() + 1, left.end()));
  }
  return candidate.next;
}

/// A trial overrides nothing, so for a run that does, a twin takes those weights as inputs.
Task<Verification> verify_run(const Guard& guard, Session session, const std::vector<Tensor>& inputs,
                              const runtime::RunSettings& settings) {
  if (const Session::State& state = Access::state(session); !settings.overrides.empty())
    session = checks::twin_of(state, onnx::with_overrides(state.program(), settings.overrides));
  Trial trial{.frames = {{}}, .runs = 1, .tolerance = guard.tolerance};
  for (size_t i = 0; i < inputs.size(); ++i) trial.frames[0].emplace(session.inputs()[i].name, inputs[i]);
  return checks::verify(std::move(session), std::move(trial), settings.outputs);
}

/// Moves the tensors that override weights from the end of `given` to `tensors`.
runtime::Overrides take_overrides(const Session::State& state, host::Inputs& given, std::vector<Tensor>& tensors) {
  runtime::Overrides positions;
  if (given.size() != state.inputs.size() + state.overridable.size()) return positions;
  for (int i = 0; i < std::ssize(state.overridable); ++i) {
    const std::optional<Tensor>& tensor = given[state.inputs.size() + i];
    if (!tensor) continue;
    positions.push_back(i);
    tensors.push_back(*tensor);
  }
  given.resize(state.inputs.size());
  return positions;
}

/// After each of the caller's own runs has been submitted, as opposed to those of a check.
void after_run(Session::State& worker, const runtime::RunResult& result) {
  tune::after_run(worker, result.segments);
  for (const auto& [segment, symbols] : result.misfits) runtime::note_misfit(worker, segment, symbols);
}

/// A run on one back end. It throws a Refusal where the next is worth trying. `witness` is left with the weights as
/// they were before the kernels under test repacked them.
Task<std::vector<Tensor>> attempt(const Guard& guard, Candidate& candidate, const std::vector<Tensor>& inputs,
                                  const runtime::RunSettings& settings, std::optional<Session>& witness) {
  const auto check_refusal = [&] {
    if (!candidate.refusal.empty()) throw Refusal(candidate.refusal);
  };
  check_refusal();
  const Session::State& state = Access::state(candidate.session);
  if (guard.verifies && state.backend() == Backend::Gpu && state.compilations == 0) {
    co_await cpu_ready(guard, candidate);
    witness =
        candidate.fallbacks.empty() ? twin_of(guard, candidate, Backend::Cpu) : next_after(guard, candidate)->session;
    co_await runtime::take_weights(Access::state(*witness));
  }

  runtime::RunResult result;
  try {
    result = co_await runtime::run(candidate.session, inputs, settings);
  } catch (const runtime::CompileError& error) {
    throw Refusal(error.what());
  }
  // A run beside this one may have found that out meanwhile.
  check_refusal();
  const auto is_trusted = [](const auto& segment) { return segment->is_verified || !segment->executable; };
  if (guard.verifies && !std::ranges::all_of(result.segments, is_trusted)) {
    const Verification verification = co_await verify_run(guard, candidate.session, inputs, settings);
    if (!verification.passed) candidate.refusal = "the model failed verification: " + verification.summary;
    check_refusal();
    for (const runtime::SegmentRef& segment : result.segments) segment->is_verified = true;
    candidate.next.reset();
  }
  after_run(Access::state(candidate.session), result);
  co_return std::move(result.outputs);
}

void take_over(Guard& guard, const std::shared_ptr<Candidate>& candidate,
               const std::vector<Report::Fallback>& failures) {
  Session::State& state = Access::state(candidate->session);
  state.fallbacks = Access::state(guard.active->session).fallbacks;
  for (const Report::Fallback& failure : failures) state.fallbacks.push_back(failure);
  guard.active = candidate;
  if (guard.on_warning) guard.on_warning(fallback_warning(state.backend(), state.fallbacks));
}

}  // namespace

Waits cpu_ready(const std::optional<Device>& gpu, int threads) {
  if (!gpu) return {};
  const auto& device = runtime::context_of(*gpu).device;
  const std::optional<host::Ticket> ticket = device->await_cpu(threads);
  return ticket ? Waits(device, *ticket) : Waits();
}

Session guard(const Session& session, const SessionOptions& options) {
  const Session::State& state = Access::state(session);
  const auto first = std::make_shared<Candidate>(session, options.fallbacks);
  // No GPU is opened in the middle of a run.
  std::erase(first->fallbacks, Backend::Gpu);
  if (!state.device || (first->fallbacks.empty() && !options.verify)) return session;
  // Whatever ran at load has passed there.
  for (const runtime::SegmentRef& segment : state.latest) segment->is_verified = true;
  const auto front =
      Access::make<Session>(state.program(), SessionOptions{.backend = Backend::Reference, .seed = state.draw.seed});
  Access::state(front).guard = std::make_shared<Guard>(first, options.verify.has_value(),
                                                       options.verify ? options.verify->tolerance : std::nullopt,
                                                       options.threads, options.on_warning);
  return front;
}

Session active(const Session& session) {
  const auto lock = runtime::lock(session);
  const std::shared_ptr<Guard>& guard = Access::state(session).guard;
  return guard ? guard->active->session : session;
}

std::string fallback_warning(Backend backend, const std::vector<Report::Fallback>& failures) {
  std::string message = cat("falling back to the ", runtime::name_of(backend), " back end");
  for (const auto& [failed, reason] : failures) message += cat("; ", failed, ": ", reason);
  return message;
}

Task<std::vector<Tensor>> run(Session session, host::Inputs given, runtime::OutputChoice outputs) {
  Session::State& state = Access::state(session);
  std::vector<Tensor> weights;
  runtime::Overrides overrides = take_overrides(state, given, weights);
  std::vector<Tensor> inputs = state.recurrent.complete(state.inputs, std::move(given));
  for (Tensor& weight : weights) inputs.push_back(std::move(weight));
  const runtime::RunSettings settings{
      .outputs = state.recurrent.with_state(outputs), .overrides = std::move(overrides), .draw = state.next_draw()};
  Guard* const guard = state.guard.get();
  if (!guard) {
    runtime::RunResult result = co_await runtime::run(session, std::move(inputs), settings);
    after_run(state, result);
    co_return state.recurrent.keep(std::move(result.outputs), settings.outputs);
  }

  // It lends its weights to those after it.
  const std::shared_ptr<Candidate> first = guard->active;
  std::shared_ptr<Candidate> candidate = first;
  std::optional<Session> witness;
  std::vector<Report::Fallback> failures;
  std::vector<Tensor> results;
  while (true) {
    try {
      results = co_await attempt(*guard, *candidate, inputs, settings, witness);
      break;
    } catch (const Refusal& error) {
      if (candidate->fallbacks.empty()) throw;
      failures.push_back({runtime::name_of(Access::state(candidate->session).backend()), error.what()});
    }
    co_await cpu_ready(*guard, *candidate);
    candidate = next_after(*guard, *candidate);
  }
  if (candidate != first) {
    co_await runtime::take_weights(Access::state(candidate->session));
    if (guard->active == first) take_over(*guard, candidate, failures);
  }
  co_return state.recurrent.keep(std::move(results), settings.outputs);
}

}  // namespace api

void host::close_files(const Session& session) {
  const auto lock = runtime::lock(session);
  runtime::close_files(runtime::Access::state(api::active(session)));
}

void host::forget_sizes(const Session& session) {
  const auto lock = runtime::lock(session);
  runtime::Access::state(api::active(session)).forget_sizes();
}

int host::compilations_of(const Session& session) {
  const auto lock = runtime::lock(session);
  return runtime::Access::state(api::active(session)).compilations;
}

Backend host::backend_of(const Session& session) { return runtime::Access::state(api::active(session)).backend(); }

}  // namespace kiln
