// Greedy selection: each choice strikes out the later candidates that conflict with it.
#include <algorithm>

#include "backend/cpu/run/routines.h"

namespace kiln::cpu {
namespace {

// Stores the flags of the candidates after the tile's step, and returns the first that is set, or their count.
int next_choice(Machine& machine, const Block& flagging, Tile tile) {
  const int length = machine.count(machine.header().columns);
  int choice = length;
  for (tile.column = tile.step + 1; tile.column < length; tile.column += tile.columns) {
    tile.columns = std::min(length - tile.column, kTileElements);
    machine.run(flagging, tile);
    const int32_t* flags = machine.values<int32_t>(flagging.value);
    const auto place = static_cast<int>(std::find(flags, flags + tile.columns, -1) - flags);
    if (place < tile.columns) choice = std::min(choice, tile.column + place);
  }
  return choice;
}

}  // namespace

int run_suppress(Machine& machine, Team::Tasks* tasks) {
  const Header& header = machine.header();
  const std::vector<Loop>& loops = machine.call().program->loops;
  return Tiling{machine.count(header.outers), Cut(1, 1), Cut(1, 1)}.take(tasks, [&](Tile tile) {
    machine.run(header.finish, tile);
    const int limit = machine.count(header.finish.value);
    tile.step = -1;
    for (int kept = 0; tile.step < machine.count(header.columns); ++kept) {
      tile.step = next_choice(machine, loops[kept >= limit ? 2 : std::min(kept, 1)].turn, tile);
    }
  });
}

}  // namespace kiln::cpu
