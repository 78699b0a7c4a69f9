// Depthwise convolutions and pools.
#include <algorithm>

#include "backend/cpu/run/routines.h"

namespace kiln::cpu {
namespace {

constexpr int kMostColumns = 256;
constexpr int kMostRows = 192;
// Enough results to pay for finding their rows, and few enough to be in the cache for the epilogue.
constexpr int kResults = 4096;

}  // namespace

int run_window(Machine& machine, Team::Tasks* tasks) {
  const Header& header = machine.header();
  Scratch& scratch = machine.scratch();
  const int taps = machine.count(header.taps);
  Tiling tiling{.columns = Cut(machine.count(header.columns), kMostColumns, 16), .has_rows_fastest = true};
  tiling.rows = Cut(machine.count(header.rows),
                    std::clamp(round_up(kResults / tiling.columns.size, kRowGroup), 24, kMostRows), kRowGroup);
  float* weights = header.takes_maximum != 0 ? nullptr : scratch.panels.data();
  int held_column = -1;
  return tiling.take(tasks, [&](const Tile& tile) {
    if (weights != nullptr && std::exchange(held_column, tile.column) != tile.column) {
      machine.sweep(header.weights.block, {0, 0, taps, tile.column, tile.columns}, weights, tile.columns);
    }
    slide(rows_of(machine, header.left, tile, 0, taps, nullptr, scratch.starts.data()), weights, scratch.sums.data());
    machine.give(kResult, scratch.sums.data(), tile.columns);
    machine.sweep(header.finish, tile);
  });
}

}  // namespace kiln::cpu
