#pragma once

#include <algorithm>

#include "device/tile.h"

// What the templates declare for a tile, so that the rules can keep within a device's limit.
namespace kiln {

/// The keys that attention for several queries takes at once.
constexpr int kKeysOfTurn = 64;

/// On subgroup matrices, they are vectors of four float16, and rows are padded.
inline int gemm_shared_vectors(const Tile& tile) {
  if (tile.staging == Staging::None) return 0;
  const int height = tile.rows * tile.threads_down;
  if (const int side = tile.matrices.side; side > 0) {
    const int factors = height * (tile.depth + 2) + 4 * tile.depth * (tile.threads_across + 2);
    return std::max(factors, 4 * side * (tile.threads_across + 1));
  }
  const int factors = (height + 4 * tile.columns * tile.threads_across) * tile.depth * tile.slices;
  return std::max(factors, tile.slices > 1 ? tile.rows * tile.threads() : 0);
}

inline int gemm_shared_bytes(const Tile& tile) { return (tile.matrices.side > 0 ? 8 : 16) * gemm_shared_vectors(tile); }

/// For several queries: those, the keys, each thread's peaks and, unless they take the queries' place, the weights.
inline int attention_shared_bytes(const Tile& tile) {
  const int height = tile.rows * tile.threads_down;
  const int weights = tile.staging == Staging::Ahead ? 4 * height * kKeysOfTurn : 0;
  return 16 * (height + kKeysOfTurn) * tile.depth + weights + 4 * tile.rows * tile.threads();
}

}  // namespace kiln
