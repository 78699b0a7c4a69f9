#pragma once

#include "base/task.h"
#include "exec/buffer_pool.h"

namespace kiln::exec {

/// Starts reading the buffer's first bytes. The result holds them once `waits` has been awaited.
std::shared_ptr<const std::byte> start_read(const Buffer& buffer, int64_t size, Waits& waits);

/// Waits until the buffers hold what was written to them, which a page may still be downloading. Some may be null.
Task<> writes_done(std::vector<BufferRef> buffers);

}  // namespace kiln::exec
