#pragma once

#include <memory>

#include "kiln/device.h"

namespace kiln::webgpu {

/// The fastest adapter that wgpu-native finds, with all of its limits or with WebGPU's defaults.
std::shared_ptr<host::Device> open(bool default_limits);

/// Of a device that open() gave.
bool is_lost(const host::Device& device);

}  // namespace kiln::webgpu
