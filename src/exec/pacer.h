#pragma once

#include <deque>

#include "base/task.h"
#include "exec/context.h"

namespace kiln::exec {

/// How fast a device has got through one session's work, in plan::work_of's units a millisecond. 0 until measured.
struct Throughput {
  double latest = 0;
  double best = 0;
  /// Whether the latest measurement was long enough to show more than the cost of waiting.
  bool is_settled = false;
};

/// Keeps each submit of a run to about 50 ms, since systems end one that takes seconds and a page cannot paint during
/// it. At most two are on the GPU: it never idles, and an abort is heard between them. A short run never waits.
class Pacer {
 public:
  Pacer(Context& context, Throughput& throughput) : context_(context), throughput_(throughput) {}

  /// Before each submit.
  Task<> wait_for_room();
  /// The work that one submit should hold.
  double budget() const;
  /// How long that much work would take: on a slow GPU, until this one has been measured.
  double expected_ms(double work) const { return work * target_ms() / budget(); }
  /// `ahead` is the work that the run has yet to submit.
  void submitted(double work, double ahead);

 private:
  /// Submits that are waited for together.
  struct Stretch {
    double work = 0;
    double submitted_at = 0;
    Waits done;
  };

  double target_ms() const;
  /// Learns from the oldest stretch, which is done, and returns how long it took.
  double measure_oldest();

  Context& context_;
  Throughput& throughput_;
  std::deque<Stretch> on_gpu_;
  /// Submitted since the last stretch ended.
  double open_work_ = 0;
  double opened_at_ = 0;
  // Of the stretch that was done last.
  double done_at_ = 0;
  double done_work_ = 0;
  double done_ms_ = 0;
};

}  // namespace kiln::exec
