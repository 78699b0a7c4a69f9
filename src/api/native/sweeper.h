#pragma once

#include "kiln/kiln.h"

namespace kiln::api {

/// Has a thread sweep the device's pool for as long as any of its buffers live.
void keep_swept(const Device& device);

}  // namespace kiln::api
