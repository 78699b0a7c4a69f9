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

/// What a tile multiplies in.
enum class Arithmetic : uint8_t {
  Plain,        // the type of its sums
  Halves,       // float16 in short runs, which are added up in float32
  Bytes,        // dot products of four 8-bit codes
  ScaledBytes,  // likewise, with a scale for each 16 steps of either factor
};

/// How many steps of a sum one word of a factor holds.
constexpr int steps_of_word(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::Plain ? 1 : arithmetic == Arithmetic::Halves ? 2 : 4;
}

/// How a Gemm, Gemv or Attention is cut up. Columns count vectors of four, and a Gemm's depth vectors of four words.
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
  Arithmetic arithmetic = Arithmetic::Plain;

  int threads() const { return threads_down * threads_across * slices; }
  /// How many of `count` things fall to each thread.
  int turns_for(int count) const { return (count + threads() - 1) / threads(); }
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
