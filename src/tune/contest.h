#pragma once

#include "base/function_ref.h"
#include "kiln/tuning.h"
#include "tune/workbench.h"

namespace kiln::tune {

/// One schedule of a kernel.
struct Contender {
  /// All that choose it, the most promising first.
  std::vector<std::string_view> rules;
  exec::CompiledPlan code;
  Tuning::Candidate result;
};

/// Times the contenders against the first, which is the incumbent and takes about `expected_ms`, and fills in their
/// results. One is kept in its place only if it is clearly faster in each of several further rounds, and stores the
/// same. Gives false if time was up before that was decided.
Task<bool> hold_contest(Workbench& workbench, Stopwatch& stopwatch, std::vector<Contender>& contenders,
                        double expected_ms, FunctionRef<bool()> is_time_up);

}  // namespace kiln::tune
