#pragma once

#include <map>
#include <string_view>

namespace kiln::tune {

/// How each rule has fared on the kernels of one kind. Candidates cost a pipeline each, so the likely ones go first.
class TrackRecord {
 public:
  /// Notes a rule's time, beside the incumbent's and the best of all. A tie counts for nothing.
  void add(std::string_view rule, double ms, double incumbent_ms, double best_ms) {
    if (ms > kLosing * best_ms) {
      ++scores_[rule].losses;
    } else if (kLosing * ms < incumbent_ms) {
      ++scores_[rule].wins;
    }
  }
  /// The chance that it wins next; a half for one that is untried.
  double promise(std::string_view rule) const {
    const auto found = scores_.find(rule);
    const auto [wins, losses] = found == scores_.end() ? Score{} : found->second;
    return (wins + 1.0) / (wins + losses + 2.0);
  }
  bool keeps_losing(std::string_view rule) const { return promise(rule) < kLeastPromise; }

 private:
  static constexpr double kLosing = 1.08;
  /// Five losses and no win.
  static constexpr double kLeastPromise = 0.15;

  struct Score {
    int wins = 0;
    int losses = 0;
  };
  std::map<std::string_view, Score> scores_;
};

}  // namespace kiln::tune
