#pragma once

#include "base/blob.h"
#include "exec/buffer_io.h"

namespace kiln::testing {

inline Task<Bytes> read_buffer(const exec::Buffer& buffer, int64_t size) {
  Waits waits;
  const auto bytes = exec::start_read(buffer, size, waits);
  co_await waits;
  co_return Bytes(bytes.get(), bytes.get() + size);
}

}  // namespace kiln::testing
