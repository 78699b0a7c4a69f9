#pragma once

#include <cstdint>

namespace kiln::plan {

/// What a plan may assume of the device. The defaults are WebGPU's.
struct Target {
  /// A multiple of 256, as the offset of a binding must be.
  int64_t max_binding_bytes = 128 << 20;
  int max_bindings = 8;
  int max_workgroup_bytes = 16 << 10;
  /// Products and reductions get a thread for each result, in place of tiles in workgroup memory.
  bool avoids_barriers = false;
};

}  // namespace kiln::plan
