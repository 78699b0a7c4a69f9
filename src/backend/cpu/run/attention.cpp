// Attention with an online softmax: a task has some queries of one head, and goes through the keys a block at a time.
#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/cpu/run/routines.h"
#include "device/tile.h"

namespace kiln::cpu {
namespace {

constexpr int kPanel = kPanelColumns;
constexpr int kQueries = 48;
constexpr int kKeys = 256;
// So few queries do not pay for turning keys and values into panels.
constexpr int kFewQueries = 4;
constexpr int kMostHeldBlocks = 64;
static_assert(kKeys * 2 * kMostCpuHeadSize <= Scratch::kPanels && kKeys * kMostCpuHeadSize <= Scratch::kRows &&
              kQueries * kMostCpuHeadSize <= Scratch::kSums);

class Attention {
 public:
  explicit Attention(Machine& machine)
      : machine_(machine),
        header_(machine.header()),
        scratch_(machine.scratch()),
        keys_(machine.count(header_.taps), kKeys, kPanel),
        depth_(machine.count(header_.depth)),
        pitch_(round_up(machine.count(header_.columns), kPanel)) {
    held_.fill({-1, -1});
  }

  void run(const Tile& tile) {
    const RowTable queries = own_queries(tile);
    float* sums = scratch_.sums.data();
    std::fill_n(sums, queries.pitch * pitch_, 0.0F);
    peaks_.fill(std::numeric_limits<float>::lowest());
    totals_.fill(0);
    const auto [first, last] = visible_keys(tile);
    for (int block = first / keys_.size; block < keys_.count && keys_.first(block) <= last; ++block) {
      const Tile scores{tile.outer, tile.row, tile.rows, keys_.first(block),
                        std::min(keys_.length(block), last + 1 - keys_.first(block))};
      machine_.count(header_.rows) <= kFewQueries ? add_row_by_row(queries, scores)
                                                  : add_by_panels(queries, scores, block);
    }
    machine_.give(kResult, sums, pitch_);
    machine_.give(kTotal, totals_.data(), 1);
    machine_.give(kPeak, peaks_.data(), 1);
    machine_.sweep(header_.finish, tile);
  }

 private:
  // Queries outlast the padding of other operands.
  RowTable own_queries(const Tile& tile) {
    float* room = scratch_.queries.data();
    RowTable queries =
        rows_of(machine_, header_.left, {tile.outer, tile.row, tile.rows, 0, depth_}, 0, 1, room, query_starts_.data());
    for (int row = 0; row < queries.pitch && header_.left.limit_count > 0; ++row) {
      std::copy_n(std::exchange(query_starts_[row], room + row * depth_), depth_, room + row * depth_);
    }
    return queries;
  }

  std::pair<int, int> visible_keys(const Tile& tile) {
    const Loop& limits = machine_.call().program->loops[1];
    for (const Block& block : {limits.start, limits.turn}) machine_.run(block, tile);
    const std::span firsts(machine_.values<int32_t>(limits.start.value), tile.rows);
    const std::span lasts(machine_.values<int32_t>(limits.turn.value), tile.rows);
    return {std::ranges::min(firsts), std::ranges::max(lasts)};
  }

  RowTable rows_for(const Operand& operand, int outer, int first_key, int keys, int length) {
    return rows_of(machine_, operand, {outer, first_key, keys, 0, length}, 0, 1, scratch_.rows.data(),
                   scratch_.starts.data());
  }

  float* scores_of(int query) { return scratch_.more_sums.data() + query * keys_.size; }

  // Turns scores into weights, and brings the sums so far to their scale.
  void weigh(const Tile& scores) {
    machine_.give(kScore, scores_of(0), keys_.size);
    machine_.sweep(machine_.call().program->loops[0].turn, scores, scores_of(0), keys_.size);
    for (int row = 0; row < scores.rows; ++row) {
      const float before = peaks_[row];
      const float added = weigh_logits(scores_of(row), scores.columns, peaks_[row]);
      if (peaks_[row] != before && totals_[row] != 0) {
        const float fade = std::exp(before - peaks_[row]);
        totals_[row] *= fade;
        for (float& sum : std::span(scratch_.sums.data() + row * pitch_, pitch_)) sum *= fade;
      }
      totals_[row] += added;
    }
  }

  void add_row_by_row(const RowTable& queries, const Tile& scores) {
    const RowTable keys = rows_for(header_.keys, scores.outer, scores.column, scores.columns, depth_);
    for (int row = 0; row < scores.rows; ++row) score_rows(queries.starts[row], keys, scores_of(row));
    weigh(scores);
    const RowTable values =
        rows_for(header_.values, scores.outer, scores.column, scores.columns, machine_.count(header_.columns));
    for (int row = 0; row < scores.rows; ++row)
      add_weighted_rows(scores_of(row), values, scratch_.sums.data() + row * pitch_);
  }

  void add_by_panels(const RowTable& queries, const Tile& scores, int block) {
    const int block_size = keys_.size * (depth_ + pitch_);
    const int slot = block % std::min(Scratch::kPanels / block_size, kMostHeldBlocks);
    float* keys = scratch_.panels.data() + slot * block_size;
    float* values = keys + keys_.size * depth_;
    if (std::exchange(held_[slot], {scores.outer, block}) != std::pair(scores.outer, block))
      make_panels(scores.outer, block, keys, values);

    multiply(queries, {keys, static_cast<size_t>(depth_) * kPanel, scores.columns}, scores_of(0), keys_.size, false);
    weigh(scores);
    std::array<const float*, kQueries> starts{};
    for (int row = 0; row < kQueries; ++row) starts[row] = scores_of(row < scores.rows ? row : 0);
    multiply({starts.data(), kQueries, scores.rows, 1, scores.columns},
             {values, static_cast<size_t>(keys_.size) * kPanel, pitch_}, scratch_.sums.data(), pitch_, true);
  }

  void make_panels(int outer, int block, float* key_panels, float* value_panels) {
    const int count = keys_.length(block);
    const RowTable keys = rows_for(header_.keys, outer, keys_.first(block), count, depth_);
    for (int key = 0; key < round_up(count, kPanel); ++key) {
      const float* from = keys.starts[std::min(key, count - 1)];
      float* to = key_panels + key / kPanel * kPanel * depth_ + key % kPanel;
      for (int i = 0; i < depth_; ++i) to[i * kPanel] = from[i];
    }
    const RowTable values = rows_for(header_.values, outer, keys_.first(block), count, machine_.count(header_.columns));
    for (int key = 0; key < count; ++key) {
      for (int column = 0; column < pitch_; column += kPanel) {
        std::copy_n(values.starts[key] + column, kPanel, value_panels + column * keys_.size + key * kPanel);
      }
    }
  }

  Machine& machine_;
  const Header& header_;
  Scratch& scratch_;
  Cut keys_;
  int depth_;
  int pitch_;
  std::array<const float*, kQueries> query_starts_{};
  Scratch::Array<float, kQueries> peaks_{};
  Scratch::Array<float, kQueries> totals_{};
  /// The head and the block of keys whose panels each slot has.
  std::array<std::pair<int, int>, kMostHeldBlocks> held_;
};

}  // namespace

int run_attention(Machine& machine, Team::Tasks* tasks) {
  const Header& header = machine.header();
  Attention attention(machine);
  const Tiling tiling{machine.count(header.outers), Cut(machine.count(header.rows), kQueries, kRowGroup),
                      Cut(machine.count(header.columns), kMostCpuHeadSize)};
  return tiling.take(tasks, [&](const Tile& tile) { attention.run(tile); });
}

}  // namespace kiln::cpu
