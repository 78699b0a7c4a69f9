#pragma once

#include "kiln/kiln.h"

// What the commands measure. All times are in milliseconds.
namespace kiln::cli {

struct Profile {
  struct Total {
    std::string name;
    int calls = 0;
    double ms = 0;
  };

  Report report;
  /// The median for each of report.kernels.
  std::vector<double> kernel_ms;
  /// Slowest first. A kernel counts for the operators fused into it together, as "Conv+Relu".
  std::vector<Total> by_operators;
  std::vector<Total> by_kind;
  double total_ms = 0;
};

struct Benchmark {
  Report report;
  /// The largest relative L2 error of any output in the first and the last run. Absent where it was not checked.
  std::optional<double> error;
  double device_ms = 0;
  double create_ms = 0;
  double first_run_ms = 0;
  int runs = 0;
  double median_ms = 0;
  double p95_ms = 0;
  /// The median of the part of a run that the host spends on uploading and submitting.
  double submit_ms = 0;

  double cold_start_ms() const { return device_ms + create_ms + first_run_ms; }
};

}  // namespace kiln::cli
