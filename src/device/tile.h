#pragma once

#include <cstdint>

namespace kiln {

/// Square subgroup matrices that multiply float16 and sum in float32. There are none if `side` is 0.
struct Matrices {
  int side = 0;
  int subgroup_size = 0;

  bool operator==(const Matrices&) const = default;
};

/// How factors get from their buffers to the threads that multiply them.
enum class Staging : uint8_t {
  Ahead,   // through workgroup memory, fetched into registers while the turn before is multiplied
  InTurn,  // likewise, but one after the other, which takes fewer registers
  None,    // each thread loads its own, and caches do the sharing
};

/// How a Gemm, Gemv or Attention is cut up. Columns and depth count vectors of four.
struct Tile {
  int rows = 1;  // of one thread
  int columns = 1;
  int threads_down = 1;
  int threads_across = 1;
  /// Groups of threads in a workgroup that each take a part of the sum.
  int slices = 1;
  /// How far each slice gets in one turn of its loop.
  int depth = 1;
  /// Those that it multiplies on, if any.
  Matrices matrices;
  /// Whether more of the inner loop is written out, which gains some percent and takes longer to compile.
  bool is_unrolled = false;
  Staging staging = Staging::Ahead;

  int threads() const { return threads_down * threads_across * slices; }
  bool operator==(const Tile&) const = default;
};

/// A tile on subgroup matrices. The subgroups lie in two rows, and each has `high` by `wide` matrices of sums.
struct MatrixTile {
  int subgroups = 0;
  int high = 0;
  int wide = 0;
  int depth = 0;
};

/// On a CPU, a product's weights lie in panels of this many columns, so that each step reads one cache line.
constexpr int kPanelColumns = 16;
/// In a panel of bytes, this many steps of a column lie together, for one dot product.
constexpr int kQuadSteps = 4;
/// A CPU holds whole heads of an attention in its scratch arrays.
constexpr int kMostCpuHeadSize = 1024;

}  // namespace kiln
