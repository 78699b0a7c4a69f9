#pragma once

#include "checks/runs.h"

namespace kiln::checks {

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
  bool is_state(size_t output) const { return state_.contains(output); }

 private:
  Session session_;
  Trial trial_;
  /// By the positions of outputs and inputs.
  std::map<size_t, size_t> state_;
  std::map<size_t, Tensor> carried_;
  std::map<std::pair<size_t, int>, Tensor> seeded_;
};

}  // namespace kiln::checks
