#pragma once

#include "checks/verifying.h"
#include "runtime/running.h"

// Verifying and falling back after the load: a model of dynamic sizes meets its shaders only when it runs.
namespace kiln::runtime {

/// A session on one back end, and what is known of it.
struct Candidate {
  Session session;
  /// Those that may take its place, in turn.
  std::vector<Backend> fallbacks;
  /// Set for good once it has failed a verification.
  std::string refusal;
  /// On the first of `fallbacks`, once a run has needed it.
  std::shared_ptr<Candidate> next;
};

struct Guard {
  std::shared_ptr<Candidate> active;
  bool verifies = false;
  std::optional<double> tolerance;
  int threads = 0;
  std::function<void(const std::string& message)> on_warning;
};

/// The session that does the work of this one.
Session active(const Session& session);

/// What SessionOptions::on_warning is told.
std::string fallback_warning(Backend backend, const std::vector<Report::Fallback>& failures);

/// A run of any session. Where that has a guard, a back end takes over only once it has given this run's result.
class GuardedRun final : public Job {
 public:
  GuardedRun(const Session& session, std::vector<Tensor> inputs, RunSettings settings);

  std::vector<Tensor> take_outputs() { return std::move(outputs_); }

 private:
  enum class Phase : uint8_t { Begin, CopyWeights, Run, Ran, Verified, FallBack, TakeOver };

  bool step() override;
  const exec::Waits::Request* awaited() override;
  void begin();
  /// These two return whether the run is finished.
  bool verify();
  bool conclude();
  void give_up(std::string reason);
  void await_cpu();
  Session twin_on(Backend backend) const;
  const std::shared_ptr<Candidate>& next_candidate();
  void take_over();
  Session::State& state() const { return Access::state(candidate_->session); }

  std::vector<Tensor> inputs_;
  RunSettings settings_;
  /// Null, like `first_`, where the session has none.
  std::shared_ptr<Guard> guard_;
  /// Lends its weights to those after it.
  std::shared_ptr<Candidate> first_;
  std::shared_ptr<Candidate> candidate_;
  /// Holds the weights as they were before the kernels under test have repacked them.
  std::optional<Session> witness_;
  std::vector<Report::Fallback> failures_;

  Phase phase_ = Phase::Begin;
  std::shared_ptr<Job> inner_;
  std::shared_ptr<Running> running_;
  std::shared_ptr<Verifying> verifying_;
  std::vector<Tensor> outputs_;
};

}  // namespace kiln::runtime
