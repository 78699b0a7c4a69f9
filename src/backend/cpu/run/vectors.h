#pragma once

#include "backend/cpu/run/operations.h"

// All that is written with vector instructions. Highway compiles each function for several instruction sets, and picks
// the best that the machine has. Every array has kSlackBytes after it, which loops may read, and overwrite in an
// output.
namespace kiln::cpu {

// vector_operations.cpp

/// These two give null for what they do not have.
Operation vector_operation(const Instruction& instruction);
RowReduction vector_row_reduction(const Instruction& instruction);

/// Replaces a row of logits by exp(logit - peak), after raising `peak` to their maximum. Returns their sum.
float weigh_logits(float* logits, int count, float& peak);

// vector_moves.cpp, all for elements of 32 bits

/// Where the elements along one side of a tile lie.
struct Offsets {
  /// Null if they are evenly spaced.
  const int32_t* table = nullptr;
  int32_t first = 0;
  int32_t stride = 0;
  int32_t count = 1;
  int64_t min = 0;
  int64_t max = 0;

  /// Wraps, as all index arithmetic does.
  uint32_t operator[](int i) const { return table != nullptr ? table[i] : first + static_cast<uint32_t>(i) * stride; }
  bool has_stride(int wanted) const { return count == 1 || (table == nullptr && stride == wanted); }
};

Offsets classify_offsets(const int32_t* table, int count);
/// first, first + step, first + 2 * step...
void fill_ramp(int32_t* out, int32_t first, int32_t step, int count);
/// Makes a row of each value.
void repeat_values(void* out, const void* values, int rows, int columns);
/// Copies the rows that start at `from + rows[i]` into a dense tile.
void read_rows(void* out, const void* from, const Offsets& rows, int columns);
/// The reverse, which writes nothing else. The tile's rows are `pitch` apart.
void write_rows(void* to, const Offsets& rows, const void* tile, int pitch, int columns);

/// Writes the addresses `base` + (offsets[i] << shift).
void fill_addresses(const float** out, uintptr_t base, const int32_t* offsets, int shift, int count);

// vector_products.cpp

/// Tables of rows are padded to a multiple of this with rows that can be read, and results have room for as many.
constexpr int kRowGroup = 12;

/// For each tap, the start of each row.
struct RowTable {
  const float* const* starts = nullptr;
  int pitch = 0;
  int rows = 0;
  int taps = 1;
  /// The length of a row.
  int depth = 0;
};

/// A matrix in panels of kPanelColumns, each of which is dense. The last is whole too.
struct Panels {
  const float* first = nullptr;
  size_t stride = 0;
  int columns = 0;
};

/// Writes, or adds to what is there, the product of the rows, their taps side by side, and the panels. `pitch` is a
/// multiple of vector_lanes().
void multiply(const RowTable& left, const Panels& right, float* out, int pitch, bool adds);
int vector_lanes();

/// Part of a panel of float16, or of integers of 4 or 8 bits with a row of zeros and scales for each `group` steps.
struct NarrowPanel {
  DType dtype = DType::Float16;
  const void* codes = nullptr;
  int depth = 0;
  const float* zeros = nullptr;
  const float* scales = nullptr;
  int group = 0;
  /// How far into its group the first step is.
  int skipped = 0;
  /// For a code book, the two float32 that each byte of codes stands for.
  const uint64_t* pairs = nullptr;
};

void widen_panel(const NarrowPanel& panel, float* out);
/// Adds the product of one row and the panel to `out`, without storing the weights.
void multiply_narrow(const float* row, const NarrowPanel& panel, float* out);

/// Sums the taps, each times its row of weights, into a dense matrix. Without weights, it takes their maximum.
void slide(const RowTable& image, const float* weights, float* out);

/// The dot product of `query` with each row.
void score_rows(const float* query, const RowTable& keys, float* out);
/// Adds each row, times its weight, to `out`.
void add_weighted_rows(const float* weights, const RowTable& values, float* out);

// vector_bytes.cpp

/// The most steps of a packed row, and how far such rows are apart, in bytes.
constexpr int kPackedSteps = 1024;
constexpr int kPackedPitch = 2 * (kPackedSteps + 96);

/// Rows of bytes that stand for their distance from a zero.
struct ByteRows {
  RowTable table;
  bool is_signed = false;
  const int32_t* zeros = nullptr;
  /// The start of each row that is padding.
  const void* padding = nullptr;
};

/// Copies rows, their taps side by side and each padded to whole quads, into the form that this machine multiplies
/// fastest. `zeros` gets what the packed numbers are distances from.
void pack_rows(const ByteRows& rows, std::byte* packed, int32_t* zeros);
/// A row whose product with the weights is the sum of each column.
void pack_ones(std::byte* packed, int steps);
/// Adds the sum of each packed row to `sums`.
void add_row_sums(const std::byte* packed, int rows, int steps, int32_t* sums);
/// Makes one panel in quads of `steps` rows of kPanelColumns codes.
void pack_quads(const int32_t* codes, int steps, int8_t* panel);

struct BytePanels {
  const int8_t* first = nullptr;
  size_t stride = 0;
  int columns = 0;
};

/// As `multiply`, and it too may go on to a whole kRowGroup. Sums wrap.
void multiply_bytes(const std::byte* packed, int rows, int steps, const BytePanels& right, int32_t* out, int pitch,
                    bool adds);
/// Takes down[row] * across[column] from each sum.
void subtract_outer_product(int32_t* sums, int rows, int pitch, const int32_t* down, const int32_t* across);

}  // namespace kiln::cpu
