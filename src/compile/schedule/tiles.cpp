#include "compile/schedule/tiles.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>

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
// With fewer, unrolling attention saves some 20 microseconds a dispatch at most.
constexpr double kManyScores = 2e7;
constexpr double kSplitMicroseconds = 4;
constexpr double kMicrosecondsPerPartial = 6e-6;

double workgroups(const ProductSize& size, const plan::Tile& tile) {
  return size.batch * std::ceil(size.rows / (tile.rows * tile.threads_down)) *
         std::ceil(size.columns / (tile.columns * tile.threads_across));
}

int power_of_two_below(double limit, int least, int most) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp<double>(limit, least, most))));
}

plan::Tile unrolled(plan::Tile tile) {
  tile.is_unrolled = true;
  return tile;
}

// The share of a GPU that is busy when it takes `groups` workgroups, `wave` at a time.
double filling(double groups, double wave) { return groups / (wave * std::max(std::ceil(groups / wave), 1.0)); }

// None if it is not the best tile. A core holds three of its workgroups, and a last wave that is half empty undoes the
// gain. Unrolling gains 7% on a few waves, and nothing on many.
std::optional<Tiling> large_tiling(const ProductSize& size) {
  constexpr double kWave = 3 * kCores;
  const double groups = workgroups(size, kLargeTile);
  if (size.depth < 64 || std::fmod(size.columns, 32) != 0) return std::nullopt;
  if (groups >= 2 * kWave) return Tiling{kLargeTile};
  const double filled_rows = size.rows / (std::ceil(size.rows / 64) * 64);
  for (int splits = 1; splits <= 4 && size.depth >= 128 * splits; ++splits) {
    if (filled_rows * filling(groups * splits, kWave) >= 0.85) return Tiling{unrolled(kLargeTile), splits};
  }
  return std::nullopt;
}

Tiling tile_gemm_on_matrices(const ProductSize& size, const plan::Target& target, const plan::Matrices& matrices) {
  // What the deeper large tile stages, which is more than the widest does.
  const bool is_roomy = target.max_workgroup_bytes >= matrices.side * 2304;
  // A core holds one workgroup of the widest tile, so it wins only where they come in nearly whole waves.
  const plan::Tile widest = matrix_tile(matrices, 8, 4, 4, 8);
  const bool fills_widest = std::fmod(size.columns, widest.threads_across) == 0 && size.depth >= 128;
  if (is_roomy && fills_widest && filling(workgroups(size, widest), kCores) >= 0.9) return {widest};
  // The large tile is nearly twice as fast, where its workgroups can still fill the GPU with sums long enough to split.
  const plan::Tile large = unrolled(matrix_tile(matrices, 8, 4, 2, is_roomy ? 16 : 8));
  const double large_splits =
      std::floor(std::clamp(2 * kCores / std::max(workgroups(size, large), 1.0), 1.0, std::max(size.depth / 192, 1.0)));
  if (workgroups(size, large) * large_splits >= 0.8 * kCores && size.columns > 16 && size.depth >= 128) {
    return {large, static_cast<int>(large_splits)};
  }
  const plan::Tile small = matrix_tile(matrices, 4, 2, 2, 8);
  const double splits = std::min({size.depth / 32, 3 * kCores / std::max(workgroups(size, small), 1.0), 12.0});
  return {small, splits >= 2 ? static_cast<int>(splits) : 1};
}

// Four subgroups, each with one matrix's rows. None if the head is too long for workgroup memory.
std::optional<plan::Tile> attention_tile_on_matrices(const ProductSize& size, const plan::Target& target,
                                                     const plan::Matrices& matrices) {
  const int quarter = matrices.side / 4;
  const int depth = static_cast<int>(std::ceil(size.depth / quarter)) * quarter;
  const int across = matrices.subgroup_size / matrices.side;
  const int bytes = (std::max(depth, 16) + 2) * (8 * 64 + 24 * 4 * matrices.side);
  if (bytes > target.max_workgroup_bytes) return std::nullopt;
  const int width = std::min(static_cast<int>(std::ceil(size.columns / 4)) * 4, std::max(depth / 4 * 4, 16));
  return plan::Tile{1, width / across, 4 * matrices.side, across, 1, depth, matrices};
}

}  // namespace

plan::Tile matrix_tile(const plan::Matrices& matrices, int subgroups, int high, int wide, int depth) {
  const int across = subgroups / 2 * wide * matrices.side / 4;
  const int down = subgroups * matrices.subgroup_size / across;
  return {2 * high * matrices.side / down, 1, down, across, 1, depth, matrices};
}

Tiling tile_gemm(const ProductSize& size, const plan::Target& target, const plan::Matrices& matrices) {
  if (matrices.side > 0 && size.depth >= 16 && size.columns >= 8) return tile_gemm_on_matrices(size, target, matrices);
  if (const std::optional<Tiling> large = large_tiling(size)) return *large;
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
  // Finer steps than these two would gain nothing but pipelines.
  tile.slices = steps <= 16 ? 16 : 256 / tile.threads_across;
  const double splits = std::min(steps / tile.slices / 4, 2 * kCores / std::max(workgroups(size, tile), 1.0));
  return {tile, splits >= 4 ? static_cast<int>(splits) : 1};
}

Tiling tile_attention(const ProductSize& size, double keys, const plan::Target& target,
                      const plan::Matrices& matrices) {
  plan::Tile tile;
  if (size.rows <= 4) {
    tile.threads_across = power_of_two_below(2 * size.columns - 1, 1, 64);
    tile.slices = 256 / tile.threads_across;
  } else if (const auto fitting =
                 matrices.side > 0 ? attention_tile_on_matrices(size, target, matrices) : std::nullopt) {
    tile = *fitting;
  } else {
    tile = {4, power_of_two_below(std::ceil(size.columns / 16) * 2 - 1, 1, 8), 8, 16, 1, 4};
    if (target.max_workgroup_bytes >= 22 << 10 && size.depth > 4) tile.depth = 8;
    tile.is_unrolled = tile.columns <= 2 && size.batch * size.rows * keys >= kManyScores;
  }
  const double groups = std::max(workgroups(size, tile), 1.0);
  const double turns = std::ceil(keys / (size.rows <= 4 ? 256 : 64));
  const bool is_sparse = size.rows > 4 && tile.matrices.side == 0 && groups < 3 * kCores;
  const double splits = std::min({turns, std::max(2 * kCores / groups, is_sparse ? 3.0 : 1.0), 8.0});
  return {tile, splits >= 3 ? static_cast<int>(splits) : 1};
}

}  // namespace kiln::compile
