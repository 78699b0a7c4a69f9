#pragma once

#include "base/task.h"
#include "exec/executable.h"

namespace kiln::exec {

/// Growth of the memory in use below which a run does not wait to hear that the device had room.
constexpr int64_t kLeastConfirmedBytes = 32 << 20;

/// Between Executable::allocate and encode: waits to hear that the slots and outputs could be made, where a device says
/// so only later. If not, it frees them and throws an AllocationError, as allocate does on any other device.
Task<> confirm_buffers(Context& context, Workspace& workspace, const Executable& executable, Executable::Run& run);

}  // namespace kiln::exec
