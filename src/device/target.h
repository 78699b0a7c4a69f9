#pragma once

#include <memory>

#include "device/profiles.h"
#include "device/tile.h"
#include "kiln/device_options.h"

namespace kiln {

class Winners;

/// What a plan may assume of the device: its limits, which default to WebGPU's, and its profile.
struct Target {
  /// A multiple of 256, as the offset of a binding must be.
  int64_t max_binding_bytes = 128 << 20;
  int max_bindings = 8;
  int max_workgroup_bytes = 16 << 10;
  /// In a workgroup: a power of two.
  int max_threads = 256;
  /// What its shaders may use beyond the core of WGSL.
  struct Features {
    bool halves = false;
    bool byte_dots = false;
    bool subgroups = false;
  } features;
  Matrices matrices;
  const DeviceProfile* profile = &default_profile();
  /// What tuning has found, if it is for a device.
  std::shared_ptr<Winners> winners;
  DeviceOptions options;
  /// After an allocation has failed: no scratch memory is spent on speed.
  bool saves_memory = false;
  /// Whether the program lets float32 factors be rounded to float16.
  bool rounds_factors = false;
};

/// Whether the options ask for no more than WebGPU's default limits, whatever the adapter offers.
inline bool has_default_limits(const DeviceOptions& options) {
  return options.default_limits || options.compatibility_limits;
}

Target target_of(const host::DeviceInfo& info, const DeviceOptions& options);

}  // namespace kiln
