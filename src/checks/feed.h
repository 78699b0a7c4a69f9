#pragma once

#include "checks/runs.h"

namespace kiln::checks {

/// Enough that a stale output shows, and few enough to make them all before a clock starts.
constexpr int kSeededFrames = 3;

/// Gives a trial's inputs, run after run.
class Feed {
 public:
  /// Refuses a trial that does not fit the session.
  Feed(const Session& session, Trial trial);

  const Trial& trial() const { return trial_; }
  /// In the order of the session's inputs.
  Tensors inputs(int run);
  /// Keeps the state among a run's outputs for the next.
  void take_state(const Tensors& outputs);
  bool is_state(size_t output) const { return state_.has_output(static_cast<int>(output)); }

 private:
  Session session_;
  Trial trial_;
  runtime::RecurrentState state_;
  std::map<std::pair<size_t, int>, Tensor> seeded_;
};

}  // namespace kiln::checks
