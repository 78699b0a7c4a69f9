#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace kiln::checks {

/// How many runs are timed by default.
constexpr int kTimedRuns = 20;

/// The smallest sample that this fraction of them do not exceed.
inline double percentile(std::vector<double> samples, double fraction) {
  std::sort(samples.begin(), samples.end());
  return samples.at(static_cast<size_t>(std::ceil(fraction * static_cast<double>(samples.size()))) - 1);
}

inline double median(std::vector<double> samples) { return percentile(std::move(samples), 0.5); }

}  // namespace kiln::checks
