#pragma once

#include <cstdint>

namespace kiln::plan {

/// Square subgroup matrices that multiply float16 and sum in float32. There are none if `side` is 0.
struct Matrices {
  int side = 0;
  int subgroup_size = 0;
};

/// What a plan may assume of the device. The defaults are WebGPU's.
struct Target {
  /// A multiple of 256, as the offset of a binding must be.
  int64_t max_binding_bytes = 128 << 20;
  int max_bindings = 8;
  int max_workgroup_bytes = 16 << 10;
  /// Products and reductions get a thread for each result, in place of tiles in workgroup memory.
  bool avoids_barriers = false;
  /// A CPU tiles its own work, starts a kernel cheaply, and pays for converting float16.
  bool is_cpu = false;
  /// For tests: small tensors are compiled as large ones are.
  bool has_low_thresholds = false;
  Matrices matrices;
};

/// On a CPU, a product's weights lie in panels of this many columns, so that each step reads one cache line.
constexpr int kPanelColumns = 16;
/// A CPU holds whole heads of an attention in its scratch arrays.
constexpr int kMostCpuHeadSize = 1024;

}  // namespace kiln::plan
