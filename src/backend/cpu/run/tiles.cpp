// Elementwise kernels, reductions and scans.
#include <algorithm>
#include <tuple>

#include "backend/cpu/run/routines.h"

namespace kiln::cpu {
namespace {

void run_stage(Machine& machine, const Loop& stage, Tile tile) {
  machine.run(stage.start, tile);
  const Cut columns(machine.count(stage.columns), kTileElements, 16);
  const Cut rows(machine.count(stage.rows), kTileElements / tile.columns);
  for (const int steps = machine.count(stage.steps); tile.step < steps; ++tile.step) {
    for (int piece = 0; piece < rows.count * columns.count; ++piece) {
      if (stage.rows != 0) std::tie(tile.row, tile.rows) = std::pair(rows.first(piece), rows.length(piece));
      if (stage.columns != 0)
        std::tie(tile.column, tile.columns) = std::pair(columns.first(piece), columns.length(piece));
      machine.run(stage.turn, tile);
    }
  }
}

}  // namespace

int run_tiles(Machine& machine, Team::Tasks* tasks) {
  const Header& header = machine.header();
  const std::vector<Loop>& stages = machine.call().program->stages;
  Tiling tiling{.outers = machine.count(header.outers),
                .columns = Cut(machine.count(header.columns), header.widest, 16),
                .has_rows_fastest = true};
  int widest = std::clamp(tiling.columns.whole, 1, tiling.columns.size);
  for (const Loop& stage : stages) widest = std::max(widest, std::min(machine.count(stage.columns), kTileElements));
  tiling.rows = Cut(machine.count(header.rows), kTileElements / widest);
  return tiling.take(tasks, [&](const Tile& tile) {
    for (const Loop& stage : stages) run_stage(machine, stage, tile);
    machine.run(header.finish, tile);
  });
}

}  // namespace kiln::cpu
