#include "api/guard.h"

#include <algorithm>

#include "base/error.h"
#include "kiln/host.h"
#include "runtime/signature.h"

namespace kiln {
namespace runtime {

Session active(const Session& session) {
  const Lock lock;
  const std::shared_ptr<Guard>& guard = Access::state(session).guard;
  return guard ? guard->active->session : session;
}

std::string fallback_warning(Backend backend, const std::vector<Report::Fallback>& failures) {
  std::string message = cat("falling back to the ", name_of(backend), " back end");
  for (const auto& [failed, reason] : failures) message += cat("; ", failed, ": ", reason);
  return message;
}

GuardedRun::GuardedRun(const Session& session, std::vector<Tensor> inputs, RunSettings settings)
    : inputs_(std::move(inputs)),
      settings_(std::move(settings)),
      guard_(Access::state(session).guard),
      first_(guard_ ? guard_->active : nullptr),
      candidate_(guard_ ? first_ : std::make_shared<Candidate>(session)) {
  settings_.draw = Access::state(session).next_draw();
}

bool GuardedRun::step() {
  switch (phase_) {
    case Phase::Begin: begin(); break;
    case Phase::CopyWeights:
      witness_ = candidate_->fallbacks.empty() ? twin_on(Backend::Cpu) : next_candidate()->session;
      inner_ = std::make_shared<Owning>(*witness_);
      phase_ = Phase::Run;
      break;
    case Phase::Run:
      inner_ = running_ =
          std::make_shared<Running>(candidate_->session, guard_ ? inputs_ : std::move(inputs_), settings_);
      phase_ = Phase::Ran;
      break;
    case Phase::Ran: outputs_ = running_->take_outputs(); return verify();
    case Phase::Verified:
      if (const Verification verification = verifying_->take(); !verification.passed) {
        give_up(candidate_->refusal = "the model failed verification: " + verification.summary);
        break;
      }
      for (const SegmentRef& stage : running_->stages()) stage->is_verified = true;
      candidate_->next.reset();
      return conclude();
    case Phase::FallBack:
      candidate_ = std::shared_ptr(next_candidate());
      phase_ = Phase::Begin;
      break;
    case Phase::TakeOver: take_over(); return true;
  }
  return false;
}

const exec::Waits::Request* GuardedRun::awaited() {
  if (inner_) {
    try {
      if (const exec::Waits::Request* pending = inner_->advance()) return pending;
    } catch (const Error& error) {
      const bool is_aborted = settings_.is_aborted && settings_.is_aborted();
      if (inner_ != running_ || !running_->failed_to_compile() || candidate_->fallbacks.empty() || is_aborted) throw;
      give_up(error.what());
    }
    inner_.reset();
  }
  return waits.pending();
}

void GuardedRun::begin() {
  if (!candidate_->refusal.empty()) return give_up(candidate_->refusal);
  const bool is_untried = guard_ && guard_->verifies && state().backend() == Backend::Gpu && state().compilations == 0;
  if (is_untried) await_cpu();
  phase_ = is_untried ? Phase::CopyWeights : Phase::Run;
}

bool GuardedRun::verify() {
  // A run beside this one may have found that out meanwhile.
  if (!candidate_->refusal.empty()) {
    give_up(candidate_->refusal);
    return false;
  }
  const auto is_trusted = [](const SegmentRef& stage) { return stage->is_verified || !stage->executable; };
  if (!guard_ || !guard_->verifies || std::ranges::all_of(running_->stages(), is_trusted)) return conclude();
  Trial trial{.frames = {{}}, .runs = 1, .tolerance = guard_->tolerance};
  for (size_t i = 0; i < inputs_.size(); ++i) trial.frames[0].emplace(state().inputs[i].name, inputs_[i]);
  inner_ = verifying_ = std::make_shared<Verifying>(candidate_->session, std::move(trial), settings_.outputs);
  phase_ = Phase::Verified;
  return false;
}

bool GuardedRun::conclude() {
  if (failures_.empty()) return true;
  inner_ = std::make_shared<Owning>(candidate_->session);
  phase_ = Phase::TakeOver;
  return false;
}

void GuardedRun::give_up(std::string reason) {
  require(!candidate_->fallbacks.empty(), reason);
  failures_.push_back({name_of(state().backend()), std::move(reason)});
  await_cpu();
  phase_ = Phase::FallBack;
}

void GuardedRun::await_cpu() {
  if (!state().device) return;
  const auto& device = context_of(*state().device).device;
  if (const std::optional<host::Ticket> ticket = device->await_cpu(guard_->threads)) waits.add({device, *ticket});
}

Session GuardedRun::twin_on(Backend backend) const {
  return Access::make<Session>(state().program(), SessionOptions{.backend = backend, .threads = guard_->threads});
}

const std::shared_ptr<Candidate>& GuardedRun::next_candidate() {
  const std::vector<Backend>& left = candidate_->fallbacks;
  if (!candidate_->next) {
    candidate_->next = std::make_shared<Candidate>(twin_on(left.front()), std::vector(left.begin() + 1, left.end()));
  }
  return candidate_->next;
}

void GuardedRun::take_over() {
  if (guard_->active != first_) return;
  state().fallbacks = Access::state(first_->session).fallbacks;
  state().fallbacks.insert(state().fallbacks.end(), failures_.begin(), failures_.end());
  guard_->active = candidate_;
  if (guard_->on_warning) guard_->on_warning(fallback_warning(state().backend(), failures_));
}

}  // namespace runtime

bool host::verifies_at_load(const Session& session, const Trial& trial) {
  return backend_of(session) != Backend::Reference &&
         std::ranges::all_of(session.inputs(), [&](const ValueInfo& input) {
           return runtime::static_shape(input) || (!trial.frames.empty() && trial.frames[0].contains(input.name));
         });
}

Session host::guard(const Session& session, const SessionOptions& options) {
  using runtime::Access;
  const runtime::Lock lock;
  const Session::State& state = Access::state(session);
  const auto first = std::make_shared<runtime::Candidate>(session, options.fallbacks);
  // No GPU is opened in the middle of a run.
  std::erase(first->fallbacks, Backend::Gpu);
  if (!state.device || (first->fallbacks.empty() && !options.verify)) return session;
  // Whatever ran at load has passed there.
  for (const runtime::SegmentRef& stage : state.latest) stage->is_verified = true;
  const auto front =
      Access::make<Session>(state.program(), SessionOptions{.backend = Backend::Reference, .seed = state.draw.seed});
  Access::state(front).guard = std::make_shared<runtime::Guard>(
      first, options.verify.has_value(), options.verify ? options.verify->tolerance : std::nullopt, options.threads,
      options.on_warning);
  return front;
}

int host::compilations_of(const Session& session) {
  return runtime::Access::state(runtime::active(session)).compilations;
}

Backend host::backend_of(const Session& session) { return runtime::Access::state(runtime::active(session)).backend(); }

}  // namespace kiln
