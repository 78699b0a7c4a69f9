#pragma once

#include <chrono>
#include <utility>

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

}  // namespace kiln::cli
