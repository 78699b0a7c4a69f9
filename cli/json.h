#pragma once

#include "compare.h"
#include "results.h"

// All use of the JSON library, which is slow to compile. What it writes is ASCII, and so safe in a terminal.
namespace kiln::cli {

/// From a case's data.json.
Tolerance parse_tolerance(const std::string& text);

std::string json_of(const Report& report);
std::string json_of(const Profile& profile);
std::string json_of(const Benchmark& benchmark);
/// In Chrome's trace event format, with the kernels end to end.
std::string trace_of(const Profile& profile);

}  // namespace kiln::cli
