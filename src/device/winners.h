#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/mutex.h"

namespace kiln {

/// The fastest schedule that tuning has found for a class of kernels. It is only the name of a rule, so no store,
/// however corrupt, can make a kernel invalid.
struct Winner {
  std::string schedule;
  /// Its time, as a percentage of the time of the profile's own schedule.
  int percent = 100;
};

/// What tuning has found on one device, by profile and size class. Any thread may use it.
///
/// A store is text that holds the winners of any number of devices, one a line, the oldest first.
class Winners {
 public:
  static constexpr size_t kMostStoredLines = 4096;

  /// `identity` holds all that the winners depend on but their keys.
  explicit Winners(const std::string& identity = {});

  std::optional<Winner> find(const std::string& key) const;
  void keep(const std::string& key, const Winner& winner);

  /// Takes this device's winners, behind those that have been kept here. Malformed lines are ignored.
  void recall(std::string_view store);
  /// `store` with all that has been kept here.
  std::string added_to(std::string_view store) const;

  /// Called after each keep(). Set it before the device is used.
  std::function<void()> on_change;

 private:
  std::string owner_;
  mutable Mutex mutex_;
  std::map<std::string, Winner> recalled_;
  std::map<std::string, Winner> kept_;
};

}  // namespace kiln
