#pragma once

#include <algorithm>

#include "device/tile.h"

// What the templates declare for a tile, so that the rules can keep within a device's limit.
namespace kiln {

/// The keys that attention for several queries takes at once.
inline int keys_of_turn(const Tile& tile) { return tile.matrices.side > 0 ? 64 : 4 * tile.threads_across; }

/// On subgroup matrices, they are vectors of four float16, and rows are padded.
inline int gemm_shared_vectors(const Tile& tile) {
  if (tile.staging == Staging::None) return 0;
  const int height = tile.rows * tile.threads_down;
  if (const int side = tile.matrices.side; side > 0) {
    const int factors = height * (tile.depth + 2) + 4 * tile.depth * (tile.threads_across + 2);
    return std::max(factors, 4 * side * (tile.threads_across + 1));
  }
  const int factors = (height + 4 * tile.columns * tile.threads_across) * tile.depth * tile.slices;
  const int peaks = tile.arithmetic == Arithmetic::Halves ? tile.rows * tile.threads() / 4 : 0;
  return std::max(factors, tile.slices > 1 ? tile.rows * tile.threads() : peaks);
}

/// With what narrow arithmetic notes of each row and column, or of each staged vector.
inline int gemm_shared_bytes(const Tile& tile) {
  const int lines = tile.rows * tile.threads_down + 4 * tile.columns * tile.threads_across;
  const int notes = tile.arithmetic == Arithmetic::Plain ? 0 : 8 * lines;
  const int scales = tile.arithmetic == Arithmetic::ScaledBytes ? 4 * lines * tile.depth * tile.slices : 0;
  return (tile.matrices.side > 0 ? 8 : 16) * gemm_shared_vectors(tile) + std::max(notes, scales);
}

/// For several queries, with Staging::Ahead: the queries or their weights, the keys or values, and each thread's peaks.
inline int attention_shared_bytes(const Tile& tile) {
  const int stride = tile.depth | 1;
  const int queries = tile.rows * tile.threads_down * std::max(stride, tile.threads_across + 1);
  // On halves, a whole block's values are staged at once.
  const int of_values = tile.arithmetic == Arithmetic::Halves ? tile.columns * tile.threads_across / 2 : 0;
  return 16 * (queries + keys_of_turn(tile) * std::max(stride, of_values) + tile.threads() + 1);
}

}  // namespace kiln
