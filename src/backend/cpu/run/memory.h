#pragma once

#include "backend/cpu/run/vectors.h"

// Moving tiles between buffers and registers, where each element has 32 bits unless it needs 64. A position outside
// the buffer reads as anything and is not written.
namespace kiln::cpu {

/// A buffer as a kernel sees it. kSlackBytes can be read after it.
struct Elements {
  std::byte* data = nullptr;
  int bits = 32;
  uint32_t count = 0;
  /// Whether other threads may be writing beside what is read, so that a load must take exactly its elements.
  bool is_changing = false;
};

/// The positions base + rows[i] + columns[j].
struct Grid {
  int32_t base = 0;
  const Offsets& rows;
  const Offsets& columns;
};

/// Returns `out`, or the buffer's own memory where that is the tile already.
const void* load_tile(const Elements& buffer, const Grid& grid, void* out);
/// The rows of `tile` are `pitch` apart.
void store_tile(const Elements& buffer, const Grid& grid, const void* tile, int pitch);

/// The offsets from `first` to before `end`.
Offsets part_of(const Offsets& offsets, int first, int end);

}  // namespace kiln::cpu
