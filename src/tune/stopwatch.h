#pragma once

#include "exec/kernels/kernel_list.h"
#include "exec/pacer.h"

namespace kiln::tune {

/// Kernels that run in turn on the same buffers. Their pipelines have compiled.
struct Program {
  exec::KernelList& kernels;
  /// Follows the plan's buffers.
  std::span<const exec::Bound> bound;

  double work() const;
};

/// Times programs in samples that are long enough to measure, made of submits that are short enough not to hold
/// anything else up. It goes by timestamps if the device has any, however coarse, and otherwise by the host's clock.
class Stopwatch {
 public:
  /// `throughput` gives the first guesses. In the background it keeps the GPU for less long at a time, and fails where
  /// that is too short to measure.
  Stopwatch(exec::Context& context, exec::Throughput& throughput, bool in_background);

  /// More than the program is likely to take.
  double guess_ms(const Program& program) const;
  /// Starts one workgroup of each kernel, since a driver may finish compiling only then.
  void warm_up(const Program& program);
  /// The milliseconds of one run. Programs that are expected to take equally long are repeated, or sliced, alike.
  /// Once one has taken `limit_ms`, the rest of it is left out.
  Task<double> time(Program program, double expected_ms, double limit_ms);
  /// Times a program of which nothing is known, until it takes about what was expected.
  Task<double> calibrate(Program program);
  /// Runs a program exactly once, and waits only between the slices of a long one.
  Task<> run(Program program, double expected_ms);

  /// How long all that it has timed has taken.
  double busy_ms() const { return busy_ms_; }

 private:
  /// Submits that are waited for together.
  struct Stretch {
    double started_at = 0;
    double expected_ms = 0;
  };

  double sample_ms() const;
  int repeats_for(double expected_ms) const;
  Task<> measure_latency();
  /// These two add to `measured_ms_`.
  Task<> submit_all(Program program, double expected_ms, int repeats, double limit_ms);
  Task<> submit(std::span<const host::Dispatch> dispatches, double expected_ms, bool is_last);

  exec::Context& context_;
  exec::Pacer pacer_;
  bool in_background_;
  double submit_ms_;
  bool uses_timestamps_;
  /// Those of some devices never do, and coarse ones may not for a few short submits.
  bool have_timestamps_advanced_ = false;
  int timed_submits_ = 0;
  /// The shortest wait for the GPU so far, where the host's clock is used.
  std::optional<double> latency_ms_;
  std::optional<Stretch> stretch_;
  double measured_ms_ = 0;
  double busy_ms_ = 0;
};

}  // namespace kiln::tune
