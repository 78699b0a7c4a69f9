#pragma once

#include "backend/cpu/run/resources.h"
#include "backend/cpu/run/team.h"

namespace kiln::cpu {

/// A team of threads with an interpreter for each, which computes one submit at a time. run() and the team's serve()
/// use only what prepare() has set up, and never allocate.
class Runner {
 public:
  /// Sets up the calls of a submit for this many threads at most. Not while an earlier one runs.
  void prepare(Resources& resources, std::span<const host::Dispatch> dispatches, int threads);
  /// Whether they only copy rows, which is not worth waking another thread for.
  bool only_copies() const;
  /// The most threads that one of them can use.
  int demand() const;
  /// Runs one of them, as the leader of those that serve.
  void run(size_t call, int most_threads = Team::kMostThreads);
  /// Runs one of them alone, from the task `first` until `must_pause`. Returns the task to go on with, or 0 at the end.
  int run_until(size_t call, int first, FunctionRef<bool()> must_pause);
  Team& team() { return team_; }

 private:
  std::vector<Call> calls_;
  std::vector<std::unique_ptr<Machine>> machines_;
  Team team_;
};

}  // namespace kiln::cpu
