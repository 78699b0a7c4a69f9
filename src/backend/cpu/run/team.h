#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/function_ref.h"

namespace kiln::cpu {

/// A word that threads can sleep on.
class Signal {
 public:
  uint32_t value() const { return word_.load(); }
  /// Changes the value, and wakes those that wait.
  void raise();
  /// Returns once the value is another. It spins for a moment first, since the next kernel is rarely far off.
  void await_change(uint32_t seen);

 private:
  std::atomic<uint32_t> word_ = 0;
  std::atomic<int> sleepers_ = 0;
};

/// Shares numbered tasks between a leader and the threads that serve it. The leader never waits for a thread that has
/// not started on them, so one that is asleep or descheduled costs nothing.
class Team {
 public:
  static constexpr int kMostThreads = 256;

  /// The tasks of one thread: a range of its own, for the sake of its cache, and then what is left of the others'.
  class Tasks {
   public:
    /// Negative when none is left.
    int next();

   private:
    friend Team;
    Tasks(Team& team, int thread) : team_(team), share_(thread), shares_left_(team.threads_) {}
    Team& team_;
    int share_;
    int shares_left_;
    const FunctionRef<bool()>* must_pause_ = nullptr;
    uint32_t taken_ = 0;
  };
  using Work = FunctionRef<void(int thread, Tasks& tasks)>;

  /// For the leader, which is thread 0. Returns when all tasks are done, by the threads numbered below `threads`.
  void share(int count, int threads, Work work);
  /// For a leader that works alone, on a thread with other duties. Does tasks from `first` on, at least one, until
  /// `must_pause`, which is asked each time that their number has doubled. Returns the first that is not done.
  int work_until(int first, int count, FunctionRef<bool()> must_pause, Work work);
  /// For each other thread, with its number. Returns after dismiss().
  void serve(int thread);
  /// Has the threads from this number on sleep through all work, so that they leave their cores to another team.
  void limit(int threads);
  void dismiss();

 private:
  struct alignas(64) Share {
    std::atomic<int> next = 0;
    int end = 0;
  };
  /// In `door_`, beside the count of threads that have come in.
  static constexpr uint32_t kOpen = 1U << 31;

  alignas(64) std::atomic<uint32_t> door_ = 0;
  std::atomic<bool> is_dismissed_ = false;
  std::atomic<int> limit_ = kMostThreads;
  Signal limit_raised_;
  Signal opened_;
  Signal left_;
  const Work* work_ = nullptr;
  int threads_ = 1;
  std::array<Share, kMostThreads> shares_;
};

/// The threads for a team that can use `demand`, where `teams` teams are at work that can use `total_demand` together:
/// an equal share of the cores, or what the others leave if that is more.
int fair_share(int cores, int demand, int teams, int total_demand);

}  // namespace kiln::cpu
