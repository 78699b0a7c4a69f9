// Matrix products and convolutions. A task has one tile of sums, and goes through their steps a stretch at a time.
#include <algorithm>
#include <cstring>

#include "backend/cpu/run/routines.h"
#include "device/tile.h"

namespace kiln::cpu {
namespace {

constexpr int kPanel = kPanelColumns;
constexpr int kLeastRows = 48;
constexpr int kMostTaps = Scratch::kStarts / kMostProductRows;
// A stretch of the panels that one block of rows meets stays in the second-level cache for the next.
constexpr int kStretch = 1024;
// So few rows do not pay for storing the weights as float32.
constexpr int kFewRows = 2;
// Less work than this many multiplications is not worth a task of its own.
constexpr int kLeastWork = 1 << 15;
// A block of zeros or scales is one tile.
constexpr int kMostGroups = kTileElements / kPanel;

class Product {
 public:
  explicit Product(Machine& machine)
      : machine_(machine), header_(machine.header()), scratch_(machine.scratch()), weights_(header_.weights) {
    const int taps = machine.count(header_.taps);
    const int depth = machine.count(header_.depth);
    steps_ = taps * depth;
    tiling_ = product_tiling(machine, steps_);
    const bool has_few_rows = tiling_.rows.whole <= kFewRows;
    const int stretch =
        has_few_rows ? std::min(Scratch::kLongestRow, Scratch::kPanels / tiling_.columns.size) : kStretch;
    depth_ = Cut(depth, stretch);
    taps_ = Cut(taps, depth_.count > 1 ? 1 : std::min(stretch / depth_.size, kMostTaps));
    holds_all_steps_ = int64_t{steps_} * tiling_.columns.size <= Scratch::kPanels;
    const bool is_narrow = weights_.buffer >= 0 && dtype() != DType::Float32;
    unpacks_in_registers_ = is_narrow && has_few_rows;
    // Where the sums are dense, the epilogue reads them in place.
    pitch_ = std::min(tiling_.columns.size,
                      round_up(tiling_.columns.whole, unpacks_in_registers_ ? kPanel : vector_lanes()));
    // What costs more to fetch again changes more slowly.
    tiling_.has_rows_fastest =
        is_narrow || weights_.buffer < 0 || (header_.left.buffer >= 0 && tiling_.columns.whole > tiling_.rows.whole);
  }

  const Tiling& tiling() const { return tiling_; }

  void run(const Tile& tile) {
    float* sums = scratch_.sums.data();
    const size_t bytes = sizeof(float) * tile.rows * pitch_;
    if (steps_ == 0) std::memset(sums, 0, bytes);
    const bool has_panels = holds_all_steps_ && held_weights_ == std::pair(tile.outer, tile.column);
    held_weights_ = {tile.outer, tile.column};
    for (int stretch = 0; stretch < taps_.count * depth_.count; ++stretch) {
      const int tap = stretch / depth_.count;
      const int part = stretch % depth_.count;
      if (taps_.count * depth_.count > 1 || held_rows_ != std::pair(tile.outer, tile.row)) {
        const Tile rows{tile.outer, tile.row, tile.rows, depth_.first(part), depth_.length(part)};
        left_ = rows_of(machine_, header_.left, rows, taps_.first(tap), taps_.length(tap), scratch_.rows.data(),
                        scratch_.starts.data());
      }
      const Tile steps{tile.outer, taps_.first(tap) * depth_.whole + depth_.first(part), left_.taps * left_.depth,
                       tile.column, tile.columns};
      const bool adds = stretch > 0;
      if (unpacks_in_registers_) {
        if (!adds) std::memset(sums, 0, bytes);
        multiply_unpacking(steps);
      } else {
        multiply(left_, panels_of(steps, has_panels), sums, pitch_, adds);
      }
    }
    held_rows_ = {tile.outer, tile.row};
    machine_.give(kResult, sums, pitch_);
    machine_.sweep(header_.finish, tile);
  }

 private:
  DType dtype() const { return static_cast<DType>(weights_.dtype); }

  // The position of a weight that lies in place, at the start of a panel's row.
  size_t position_of(int outer, int step, int column) {
    machine_.run(weights_.block, {outer});
    return machine_.count(weights_.block.value) +
           static_cast<size_t>(column / kPanel) * machine_.count(weights_.panel_stride) +
           static_cast<size_t>(step) * kPanel;
  }

  const uint64_t* code_pairs() {
    if (!code_pairs_) {
      machine_.run(weights_.code_book, {.columns = 16});
      const auto* entries = machine_.values<uint32_t>(weights_.code_book.value);
      code_pairs_.emplace();
      for (int byte = 0; byte < 256; ++byte)
        (*code_pairs_)[byte] = entries[byte % 16] | uint64_t{entries[byte / 16]} << 32;
    }
    return code_pairs_->data();
  }

  // Calls `use` with each part of one panel's steps, and how many came before it.
  template <class Use>
  void for_narrow_parts(int outer, int first, int count, int column, Use use) {
    const std::byte* buffer = machine_.call().buffers[weights_.buffer].data();
    for (int done = 0; done < count;) {
      const int step = first + done;
      NarrowPanel part{dtype(), buffer + position_of(outer, step, column) / 2 * (bits_of(dtype()) / 4), count - done};
      if (weights_.group != 0) {
        part.group = machine_.count(weights_.group);
        part.skipped = step % part.group;
        const int groups = std::min(divide_up(part.skipped + part.depth, part.group), kMostGroups);
        part.depth = std::min(part.depth, groups * part.group - part.skipped);
        for (const Block& block : {weights_.zeros, weights_.scales})
          machine_.run(block, {outer, step / part.group, groups, column, kPanel});
        part.zeros = machine_.values<float>(weights_.zeros.value);
        part.scales = machine_.values<float>(weights_.scales.value);
      }
      if (weights_.code_book.value != 0) part.pairs = code_pairs();
      use(part, done);
      done += part.depth;
    }
  }

  void multiply_unpacking(const Tile& steps) {
    for (int column = 0; column < steps.columns; column += kPanel) {
      for (int tap = 0; tap < left_.taps; ++tap) {
        for_narrow_parts(steps.outer, steps.row + tap * left_.depth, left_.depth, steps.column + column,
                         [&](const NarrowPanel& part, int done) {
                           for (int row = 0; row < left_.rows; ++row) {
                             multiply_narrow(left_.starts[tap * left_.pitch + row] + done, part,
                                             scratch_.sums.data() + row * pitch_ + column);
                           }
                         });
      }
    }
  }

  Panels panels_of(const Tile& steps, bool are_held) {
    if (weights_.buffer >= 0 && dtype() == DType::Float32) {
      const auto* buffer = reinterpret_cast<const float*>(machine_.call().buffers[weights_.buffer].data());
      return {buffer + position_of(steps.outer, steps.row, steps.column),
              static_cast<size_t>(machine_.count(weights_.panel_stride)), steps.columns};
    }
    float* first = scratch_.panels.data() + (holds_all_steps_ ? steps.row * tiling_.columns.size : 0);
    for (int column = 0; column < steps.columns && !are_held; column += kPanel) {
      float* panel = first + column * steps.rows;
      if (weights_.buffer >= 0) {
        for_narrow_parts(steps.outer, steps.row, steps.rows, steps.column + column,
                         [&](const NarrowPanel& part, int done) { widen_panel(part, panel + done * kPanel); });
      } else {
        // A whole panel, so that its last columns hold no stale denormals. They may read as anything.
        machine_.sweep(weights_.block, {steps.outer, steps.row, steps.rows, steps.column + column, kPanel}, panel,
                       kPanel);
      }
    }
    return {first, static_cast<size_t>(steps.rows) * kPanel, steps.columns};
  }

  Machine& machine_;
  const Header& header_;
  Scratch& scratch_;
  const Weights& weights_;
  int steps_ = 0;
  Tiling tiling_;
  Cut taps_;
  Cut depth_;
  int pitch_ = 0;
  bool holds_all_steps_ = false;
  bool unpacks_in_registers_ = false;
  std::optional<std::array<uint64_t, 256>> code_pairs_;

  // What the scratch arrays still have from the task before.
  RowTable left_;
  std::pair<int, int> held_rows_{-1, -1};
  std::pair<int, int> held_weights_{-1, -1};
};

}  // namespace

// As large as the caches like, and then smaller until each thread has a few.
Tiling product_tiling(Machine& machine, int steps) {
  const Header& header = machine.header();
  const int rows = machine.count(header.rows);
  const int columns = machine.count(header.columns);
  int width = kMostProductColumns;
  int height = std::clamp(round_up(kLeastRows * width / std::max(columns, 1), kRowGroup), kLeastRows, kMostProductRows);
  for (const int threads = machine.call().threads;;) {
    const Tiling tiling{machine.count(header.outers), Cut(rows, height, kRowGroup),
                        Cut(columns, width, columns > width && width > 4 * kPanel ? 4 * kPanel : kPanel)};
    const int64_t work = int64_t{std::min(rows, tiling.rows.size)} * tiling.columns.size * steps;
    if (threads == 1 || tiling.count() >= 4 * threads || work < 2 * kLeastWork) return tiling;
    if (height > kLeastRows / 2 && (height > kLeastRows || width <= 4 * kPanel)) {
      height = round_up(height / 2, kRowGroup);
    } else if (width > kPanel) {
      width /= 2;
    } else {
      return tiling;
    }
  }
}

int run_product(Machine& machine, Team::Tasks* tasks) {
  Product product(machine);
  return product.tiling().take(tasks, [&](const Tile& tile) { product.run(tile); });
}

}  // namespace kiln::cpu
