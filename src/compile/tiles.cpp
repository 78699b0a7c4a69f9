#include "compile/tiles.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace kiln::compile {
namespace {

// WebGPU does not say how wide a GPU is. Filling a wide one costs a narrow one little, since large problems get the
// most efficient tile either way.
constexpr double kCores = 132;

// A tile and its costs, fitted to bench/kernel_sweep. One turn of its loop takes `latency` microseconds when a core has
// one workgroup, and `work` for each when it has many. Starting and storing cost `extra_turns`.
struct Candidate {
  plan::Tile tile;
  double extra_turns;
  double latency;
  double work;
};

// Each further tile gained under 1% on the sweep's layers, and would be more pipelines to compile.
constexpr std::array<Candidate, 4> kCandidates{{
    {{8, 1, 8, 16, 1, 4}, 0.37, 0.61, 0.487},
    {{4, 1, 16, 8, 1, 4}, 0.46, 0.57, 0.292},
    {{4, 1, 32, 4, 1, 2}, 0.68, 0.47, 0.208},
    {{4, 1, 4, 8, 8, 2}, 0.89, 0.52, 0.394},
}};
constexpr plan::Tile kLargeTile{8, 2, 8, 16, 1, 4};
constexpr double kSplitMicroseconds = 4;
constexpr double kMicrosecondsPerPartial = 6e-6;

double workgroups(const ProductSize& size, const plan::Tile& tile) {
  return size.batch * std::ceil(size.rows / (tile.rows * tile.threads_down)) *
         std::ceil(size.columns / (tile.columns * tile.threads_across));
}

int power_of_two_below(double limit, int least, int most) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp<double>(limit, least, most))));
}

}  // namespace

Tiling tile_gemm(const ProductSize& size) {
  if (workgroups(size, kLargeTile) >= 6 * kCores && size.depth >= 64 && std::fmod(size.columns, 32) == 0)
    return {kLargeTile};
  Tiling best;
  double least = HUGE_VAL;
  for (const auto& [tile, extra_turns, latency, work] : kCandidates) {
    for (const int splits : {1, 2, 3, 4, 6, 8, 12, 16}) {
      const double groups = workgroups(size, tile) * splits;
      const double turns = std::ceil(size.depth / (tile.slices * tile.depth * splits));
      if (splits > 1 && (turns < 2 || groups > 8 * kCores)) break;
      const double partials = splits * size.batch * size.rows * size.columns;
      const double time = (turns + extra_turns) * std::hypot(latency, work * std::ceil(groups / kCores)) +
                          (splits > 1 ? kSplitMicroseconds + partials * kMicrosecondsPerPartial : 0);
      if (time >= least) continue;
      least = time;
      best = {tile, splits};
    }
  }
  return best;
}

Tiling tile_gemv(const ProductSize& size, int step) {
  const double steps = std::ceil(size.depth / step);
  plan::Tile tile{.depth = step};
  tile.threads_across = power_of_two_below(size.batch * size.rows * size.columns / kCores, 2, 16);
  tile.slices = power_of_two_below(2 * steps - 1, 4, 256 / tile.threads_across);
  const double splits = std::min(steps / tile.slices / 4, 2 * kCores / std::max(workgroups(size, tile), 1.0));
  return {tile, splits >= 4 ? static_cast<int>(splits) : 1};
}

Tiling tile_attention(const ProductSize& size, double keys, const plan::Target& target) {
  plan::Tile tile;
  if (size.rows <= 4) {
    tile.threads_across = power_of_two_below(2 * size.columns - 1, 1, 64);
    tile.slices = 256 / tile.threads_across;
  } else {
    tile = {4, power_of_two_below(std::ceil(size.columns / 16) * 2 - 1, 1, 8), 8, 16, 1, 4};
    if (target.max_workgroup_bytes >= 22 << 10 && size.depth > 4) tile.depth = 8;
    const bool is_large = tile.columns == 1 && workgroups(size, tile) >= 6 * kCores;
    if (is_large && target.max_workgroup_bytes >= 28 << 10)
      tile = {8, 1, 8, 16, 1, target.max_workgroup_bytes >= 36 << 10 ? 8 : 4};
  }
  const double turns = std::ceil(keys / (tile.rows == 1 ? 256 : 64));
  const double splits =
      std::min({turns / (tile.rows == 1 ? 1 : 2), 2 * kCores / std::max(workgroups(size, tile), 1.0), 8.0});
  return {tile, splits >= 3 ? static_cast<int>(splits) : 1};
}

}  // namespace kiln::compile
