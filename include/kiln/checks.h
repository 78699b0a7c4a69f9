#pragma once

#include "kiln/report.h"

// What verifying, profiling and benchmarking find. Times are in milliseconds.
namespace kiln {

/// Whether a session's outputs are those of the CPU.
struct Verification {
  /// An output in the frame in which it was furthest off.
  struct Output {
    std::string name;
    /// As "float32[1,3]".
    std::string type;
    /// Counted from 1.
    int frame = 0;
    /// The L2 distance relative to the CPU's values; for bools and integers wider than a byte, the share that differ.
    /// Infinite where shapes, NaNs or infinities differ.
    double error = 0;
    /// The most in any frame.
    std::int64_t nans = 0;
    std::int64_t infinities = 0;
    /// Whether in some frame it had several elements, all the same.
    bool constant = false;
  };
  enum class Cause : std::uint8_t {
    WrongKernel,
    Float16Overflow,
    /// A new session gets the same frames right.
    NotReproduced,
  };
  struct Divergence {
    Cause cause = Cause::NotReproduced;
    int frame = 0;
    /// The first node whose result differs, or whose float16 result overflows, as "Conv stem/conv1".
    std::string node;
    /// The types of its inputs and outputs.
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
  };

  bool passed = true;
  /// How many were compared. The first that fails is the last.
  int frames = 0;
  double tolerance = 0;
  std::vector<Output> outputs;
  std::optional<Divergence> divergence;
  /// The verdict as a sentence.
  std::string summary;
};

/// Where the time of a run goes.
struct Profile {
  struct Kernel {
    double ms = 0;
    double gflop_per_s = 0;
    double gb_per_s = 0;
  };
  struct Total {
    std::string name;
    int calls = 0;
    double ms = 0;
    /// From 0 to 1.
    double share = 0;
  };
  struct Transfer {
    std::string name;
    /// An input's upload, or else an output's read-back.
    bool upload = false;
    std::int64_t bytes = 0;
    double ms = 0;
  };

  Report report;
  /// Without timestamp queries, `kernels` and the totals are empty.
  bool timestamps = false;
  /// Whether timestamps are so coarse that the times are means over ten times as many runs, not medians.
  bool coarse = false;
  /// One for each of report.kernels.
  std::vector<Kernel> kernels;
  double total_ms = 0;
  /// Slowest first. A kernel counts for the operators fused into it together, as "Conv+Relu".
  std::vector<Total> by_operators;
  std::vector<Total> by_kind;
  /// By the number of the pipeline. They compile side by side, so the sum is more than the wait.
  std::vector<double> compile_ms;
  std::vector<Transfer> transfers;
};

/// How long a model takes. A run's clock stops once the outputs, but for state, have been read back.
struct Benchmark {
  struct Times {
    double device_ms = 0;
    double create_ms = 0;
    double first_run_ms = 0;
    /// Those three together.
    double cold_start_ms = 0;
    int runs = 0;
    double median_ms = 0;
    double p95_ms = 0;
    /// The median of the part of a run before the host waits for the outputs.
    double submit_ms = 0;
    /// The caller's own steps, which no other figure includes.
    std::optional<double> preprocess_ms;
    std::optional<double> postprocess_ms;
  };

  Report report;
  /// Of the first and the last run. Absent where the check was skipped.
  std::optional<Verification> check;
  /// Absent where the check failed.
  std::optional<Times> times;
  /// Stands for the adapter and the shaders.
  std::string fingerprint;
  /// Whether no earlier benchmark had this fingerprint, so that the driver's shader cache was likely cold. Absent where
  /// no record is kept.
  std::optional<bool> first_ever;
};

/// One object each, whose keys are the names of the members. An infinite error is null.
std::string to_json(const Verification& verification);
std::string to_json(const Profile& profile);
std::string to_json(const Benchmark& benchmark);
/// In Chrome's trace event format, which Perfetto opens: uploads, kernels and read-backs end to end.
std::string to_trace(const Profile& profile);

}  // namespace kiln
