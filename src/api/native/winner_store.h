#pragma once

#include "kiln/kiln.h"

namespace kiln::api {

/// Gives a device the winners in the file that its options name, and has new ones written there. A file that cannot be
/// read or written is no error.
void open_winner_store(const Device& device, const DeviceOptions& options);

}  // namespace kiln::api
