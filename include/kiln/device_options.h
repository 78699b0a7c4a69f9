#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace kiln {

struct DeviceOptions {
  /// Work within WebGPU's default limits and without optional features, as the weakest device would.
  bool default_limits = false;
  /// Likewise within those of compatibility mode, where a workgroup has 128 threads.
  bool compatibility_limits = false;
  /// The file in which tuning keeps what it finds; none if empty. By default $KILN_TUNING_STORE, or else "tuning" in
  /// cache_folder().
  std::optional<std::string> tuning_store;
  /// For tests: fill buffers with NaN before each use, so that a read of something never written shows.
  bool poison_buffers = false;
  /// For tests: unless 0, caps a binding at this many bytes and a buffer at twice that, so that small tensors are
  /// split.
  std::int64_t binding_limit = 0;
  /// For tests: apply to small tensors the rewrites that only pay on large ones.
  bool low_thresholds = false;
  /// For tests: unless empty, the candidate of tuning that each kernel takes, such as "amd" or "more-cores".
  std::string schedule;
  /// For tests: check after each pass of the compiler that what it has made is well formed.
  bool verify_passes = false;
  /// Unless null, it is told what each compilation has come to after the pass `dump_after`, as text for reading only.
  std::function<void(const std::string& text)> on_dump;
  std::string dump_after;
};

}  // namespace kiln
