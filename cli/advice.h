#pragma once

#include "terminal.h"

namespace kiln::cli {

/// What the runs of a model on a GPU have shown.
struct Observation {
  /// Of the first run.
  Report report;
  /// The size of each of its outputs.
  std::map<std::string, std::int64_t> output_bytes;
  /// Whether a run at other sizes had to wait for a new plan.
  bool recompiles = false;
};

/// What in a model's export costs time, and what to do about it.
Lines advice_on(const Observation& observation);

}  // namespace kiln::cli
