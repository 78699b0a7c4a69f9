#pragma once

#include <string>

#include "backend/webgpu/handle.h"

namespace kiln::webgpu {

struct Adapter {
  InstanceHandle instance;
  AdapterHandle handle;
  std::string name;
  bool software = false;
};

/// The fastest GPU. Without one, the lavapipe that Kiln was built beside, or any other software adapter.
Adapter choose_adapter();

}  // namespace kiln::webgpu
