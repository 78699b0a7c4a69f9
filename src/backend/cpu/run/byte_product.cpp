// Products and convolutions of bytes. With `a` and `w` for the zeros of a row and a column, the sum of (A - a)(W - w)
// is that of AW, less `a` times the column's sum, less `w` times the sum of A - a.
#include <algorithm>
#include <cstring>

#include "backend/cpu/run/routines.h"
#include "device/tile.h"

namespace kiln::cpu {
namespace {

constexpr int kPanel = kPanelColumns;
constexpr int kMostTaps = Scratch::kStarts / kMostProductRows;
// With the row of ones, and those to which a block may go on.
constexpr int kRowRoom = kMostProductRows + kRowGroup;
static_assert(kRowRoom * kPackedPitch <= sizeof(Scratch::more_rows));

bool has_nonzero(const int32_t* values, int count) {
  const Offsets range = classify_offsets(values, count);
  return range.min != 0 || range.max != 0;
}

class ByteProduct {
 public:
  explicit ByteProduct(Machine& machine)
      : machine_(machine),
        header_(machine.header()),
        scratch_(machine.scratch()),
        weights_(header_.weights),
        depth_(machine.count(header_.depth), kPackedSteps, kQuadSteps),
        taps_(machine.count(header_.taps), depth_.count > 1 ? 1 : std::min(kPackedSteps / depth_.size, kMostTaps)),
        tap_steps_(round_up(depth_.whole, kQuadSteps)),
        steps_(taps_.whole * tap_steps_),
        tiling_(product_tiling(machine, steps_)),
        pitch_(std::min(tiling_.columns.size, round_up(tiling_.columns.whole, vector_lanes()))),
        holds_all_steps_(int64_t{steps_} * tiling_.columns.size <= sizeof(float) * Scratch::kPanels) {
    // What costs more to fetch again changes more slowly.
    tiling_.has_rows_fastest = weights_.buffer < 0 || tiling_.columns.whole > tiling_.rows.whole;
  }

  const Tiling& tiling() const { return tiling_; }

  void run(const Tile& tile) {
    auto* sums = reinterpret_cast<int32_t*>(scratch_.sums.data());
    const int stretches = taps_.count * depth_.count;
    const bool has_rows = stretches == 1 && held_rows_ == std::pair(tile.outer, tile.row);
    const bool has_panels = holds_all_steps_ && held_panels_ == std::pair(tile.outer, tile.column);
    const bool has_column_sums = held_column_sums_ == std::pair(tile.outer, tile.column);
    held_rows_ = {tile.outer, tile.row};
    held_panels_ = {tile.outer, tile.column};
    if (!has_rows) row_sums_.fill(0);
    if (stretches == 0) std::memset(sums, 0, sizeof(int32_t) * tile.rows * pitch_);
    bool sums_columns = false;
    for (int stretch = 0; stretch < stretches; ++stretch) {
      const int tap = stretch / depth_.count;
      const int part = stretch % depth_.count;
      const Stretch next{taps_.first(tap), taps_.length(tap), depth_.first(part), depth_.length(part)};
      if (!has_rows) pack(tile, next);
      sums_columns = has_row_zeros_ && !has_column_sums;
      if (sums_columns) pack_ones(packed() + tile.rows * kPackedPitch, next.steps());
      multiply_bytes(packed(), tile.rows + (sums_columns ? 1 : 0), next.steps(), panels_of(tile, next, has_panels),
                     sums, pitch_, stretch > 0);
    }
    if (sums_columns) {
      std::copy_n(sums + tile.rows * pitch_, pitch_, column_sums_.data());
      held_column_sums_ = {tile.outer, tile.column};
    }
    if (has_row_zeros_) subtract_outer_product(sums, tile.rows, pitch_, row_zeros_.data(), column_sums_.data());
    if (weights_.zeros.value != 0) {
      machine_.run(weights_.zeros, {tile.outer, 0, 1, tile.column, tile.columns});
      const int32_t* zeros = machine_.values<int32_t>(weights_.zeros.value);
      if (has_nonzero(zeros, tile.columns)) subtract_outer_product(sums, tile.rows, pitch_, row_sums_.data(), zeros);
    }
    machine_.give(kResult, scratch_.sums.data(), pitch_);
    machine_.sweep(header_.finish, tile);
  }

 private:
  /// Whole taps, or a part of one.
  struct Stretch {
    int first_tap;
    int taps;
    int first;
    int depth;

    int tap_steps() const { return round_up(depth, kQuadSteps); }
    int steps() const { return taps * tap_steps(); }
  };

  std::byte* packed() { return reinterpret_cast<std::byte*>(scratch_.more_rows.data()); }

  void pack(const Tile& tile, const Stretch& stretch) {
    const Operand& left = header_.left;
    RowTable table = rows_of(machine_, left, {tile.outer, tile.row, tile.rows, stretch.first, stretch.depth},
                             stretch.first_tap, stretch.taps, scratch_.rows.data(), scratch_.starts.data());
    if (left.buffer < 0) table = narrowed(table, stretch);
    machine_.run(left.zeros, {tile.outer, tile.row, tile.rows});
    const bool is_signed = left.dtype == static_cast<int32_t>(DType::Int8);
    pack_rows({table, is_signed, machine_.values<int32_t>(left.zeros.value), scratch_.fill.data()}, packed(),
              row_zeros_.data());
    has_row_zeros_ = has_nonzero(row_zeros_.data(), tile.rows);
    if (weights_.zeros.value == 0) return;
    add_row_sums(packed(), tile.rows, stretch.steps(), row_sums_.data());
    for (int row = 0; row < tile.rows; ++row)
      row_sums_[row] = static_cast<int32_t>(static_cast<uint32_t>(row_sums_[row]) - row_zeros_[row] * stretch.steps());
  }

  // Computed codes come as words, with their taps side by side.
  RowTable narrowed(const RowTable& words, const Stretch& stretch) {
    const auto* __restrict from = reinterpret_cast<const int32_t*>(scratch_.rows.data());
    auto* __restrict to = reinterpret_cast<uint8_t*>(scratch_.queries.data());
    const int count = words.rows * words.depth;
    for (int i = 0; i < count; ++i) to[i] = static_cast<uint8_t>(from[i]);
    for (int tap = 0; tap < stretch.taps; ++tap) {
      for (int row = 0; row < words.rows; ++row)
        scratch_.starts[tap * words.pitch + row] =
            reinterpret_cast<float*>(to + row * words.depth + tap * stretch.depth);
    }
    return {words.starts, words.pitch, words.rows, stretch.taps, stretch.depth};
  }

  BytePanels panels_of(const Tile& tile, const Stretch& stretch, bool are_held) {
    const size_t step = static_cast<size_t>(stretch.first_tap) * tap_steps_ + stretch.first;
    if (weights_.buffer >= 0) {
      machine_.run(weights_.block, {tile.outer});
      const size_t stride = machine_.count(weights_.panel_stride);
      const auto* buffer = reinterpret_cast<const int8_t*>(machine_.call().buffers[weights_.buffer].data());
      return {buffer + machine_.count(weights_.block.value) + tile.column / kPanel * stride + step * kPanel, stride,
              tile.columns};
    }
    int8_t* first =
        reinterpret_cast<int8_t*>(scratch_.panels.data()) + (holds_all_steps_ ? step * tiling_.columns.size : 0);
    int8_t* next = first;
    for (int column = 0; column < tile.columns && !are_held; column += kPanel) {
      for (int tap = 0; tap < stretch.taps; ++tap, next += stretch.tap_steps() * kPanel) {
        machine_.sweep(
            weights_.block,
            {tile.outer, stretch.first, stretch.depth, tile.column + column, kPanel, stretch.first_tap + tap},
            scratch_.more_sums.data(), kPanel);
        pack_quads(reinterpret_cast<const int32_t*>(scratch_.more_sums.data()), stretch.depth, next);
      }
    }
    return {first, static_cast<size_t>(stretch.steps()) * kPanel, tile.columns};
  }

  Machine& machine_;
  const Header& header_;
  Scratch& scratch_;
  const Weights& weights_;
  const Cut depth_;
  const Cut taps_;
  /// These two count padding.
  const int tap_steps_;
  const int steps_;
  Tiling tiling_;
  const int pitch_;
  const bool holds_all_steps_;

  // What is left from the task before.
  std::pair<int, int> held_rows_{-1, -1};
  std::array<int32_t, kMostProductRows> row_zeros_{};
  std::array<int32_t, kMostProductRows> row_sums_{};
  bool has_row_zeros_ = false;
  std::pair<int, int> held_panels_{-1, -1};
  std::pair<int, int> held_column_sums_{-1, -1};
  std::array<int32_t, kMostProductColumns> column_sums_{};
};

}  // namespace

int run_byte_product(Machine& machine, Team::Tasks* tasks) {
  ByteProduct product(machine);
  return product.tiling().take(tasks, [&](const Tile& tile) { product.run(tile); });
}

}  // namespace kiln::cpu
