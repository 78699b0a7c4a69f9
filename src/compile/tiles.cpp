#include "compile/tiles.h"

#include <algorithm>
#include <cmath>

namespace kiln::compile {

GemmSchedule choose_tile(const GemmSize& size) {
  const auto groups = [&](const plan::Tile& t) {
    return size.batch * std::ceil(size.rows / (t.rows * t.threads_down)) *
           std::ceil(size.columns / (t.columns * t.threads_across));
  };
  plan::Tile tile;
  if (size.rows < 4) {
    tile = {1, 1, 1, 4, 64, 1};
    if (groups(tile) > 1024) tile = {1, 1, 1, 16, 16, 1};
  } else if (size.columns <= 4) {
    tile = {4, 1, 32, 4, 1, 1};
  } else {
    tile = {8, 2, 16, 16, 1, 4, true};
    if (groups(tile) < 200 || size.columns < 24) tile = {4, 1, 16, 16, 1, 4, true};
    if (groups(tile) < 200 || size.columns < 12) tile = {4, 1, 8, 8, size.depth >= 16 ? 4 : 1, 1};
  }
  const double steps = size.depth / tile.slices;
  const double splits = std::min(steps / 16, 256 / std::max(groups(tile), 1.0));
  return {tile, splits >= 3 ? static_cast<int>(splits) : 1};
}

}  // namespace kiln::compile
