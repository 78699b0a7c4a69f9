// Elementwise kernels, reductions and scans.
#include <algorithm>
#include <tuple>

#include "backend/cpu/run/routines.h"

namespace kiln::cpu {
namespace {

void run_loop(Machine& machine, const Loop& loop, Tile tile) {
  machine.run(loop.start, tile);
  const Cut columns(machine.count(loop.columns), kTileElements, 16);
  const Cut rows(machine.count(loop.rows), kTileElements / tile.columns);
  for (const int steps = machine.count(loop.steps); tile.step < steps; ++tile.step) {
    for (int piece = 0; piece < rows.count * columns.count; ++piece) {
      if (loop.rows != 0) std::tie(tile.row, tile.rows) = std::pair(rows.first(piece), rows.length(piece));
      if (loop.columns != 0)
        std::tie(tile.column, tile.columns) = std::pair(columns.first(piece), columns.length(piece));
      machine.run(loop.turn, tile);
    }
  }
}

}  // namespace

int run_tiles(Machine& machine, Team::Tasks* tasks) {
  const Header& header = machine.header();
  const std::vector<Loop>& loops = machine.call().program->loops;
  Tiling tiling{.outers = machine.count(header.outers),
                .columns = Cut(machine.count(header.columns), header.widest, 16),
                .has_rows_fastest = true};
  int widest = std::clamp(tiling.columns.whole, 1, tiling.columns.size);
  for (const Loop& loop : loops) widest = std::max(widest, std::min(machine.count(loop.columns), kTileElements));
  tiling.rows = Cut(machine.count(header.rows), kTileElements / widest);
  return tiling.take(tasks, [&](const Tile& tile) {
    for (const Loop& loop : loops) run_loop(machine, loop, tile);
    machine.run(header.finish, tile);
  });
}

}  // namespace kiln::cpu
