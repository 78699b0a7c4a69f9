#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>
#include <vector>

namespace kiln::cli {

class Stopwatch {
 public:
  /// The milliseconds since the previous lap, or since the start.
  double lap() {
    const Clock::time_point now = Clock::now();
    return std::chrono::duration<double, std::milli>(now - std::exchange(start_, now)).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// The smallest sample that this fraction of them do not exceed.
inline double percentile(std::vector<double> samples, double fraction) {
  std::sort(samples.begin(), samples.end());
  return samples.at(static_cast<size_t>(std::ceil(fraction * static_cast<double>(samples.size()))) - 1);
}

}  // namespace kiln::cli
