#pragma once

#include "base/task.h"
#include "kiln/host.h"

namespace kiln::checks {

/// Times the first run of a new session and its steady runs, and then compares the first and the last with the CPU.
Task<Benchmark> benchmark(Session session, Trial trial, bool check, Benchmark::Times loading, host::Clock now);

}  // namespace kiln::checks
