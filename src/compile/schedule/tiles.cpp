#include "compile/schedule/tiles.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "compile/schedule/thread_mapping.h"
#include "device/workgroup_memory.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

double workgroups(const ProductSize& size, const Tile& tile) {
  return size.batch * std::ceil(size.rows / (tile.rows * tile.threads_down)) *
         std::ceil(size.columns / (tile.columns * tile.threads_across));
}

int power_of_two_below(double limit, int least, int most) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp<double>(limit, least, most))));
}

Tile unrolled(Tile tile) {
  tile.is_unrolled = true;
  return tile;
}

// The share of a GPU that is busy when it takes `groups` workgroups, `wave` at a time.
double filling(double groups, double wave) { return groups / (wave * std::max(std::ceil(groups / wave), 1.0)); }

// How many ways to split so as to have `wanted` workgroups.
double splits_for(double wanted, const ProductSize& size, const Tile& tile) {
  return wanted / std::max(workgroups(size, tile), 1.0);
}

// None if it is not the best tile.
std::optional<Tiling> large_tiling(const ProductSize& size, const DeviceProfile& profile) {
  const DeviceProfile::Gemm::Large& large = profile.gemm.large;
  const Tile& tile = large.tile;
  const double wave = large.groups_of_core * profile.cores;
  const double groups = workgroups(size, tile);
  if (size.depth < large.least_depth || std::fmod(size.columns, tile.columns * tile.threads_across) != 0)
    return std::nullopt;
  if (groups >= large.many_waves * wave) return Tiling{tile};
  const int height = tile.rows * tile.threads_down;
  const double filled_rows = size.rows / (std::ceil(size.rows / height) * height);
  for (int splits = 1; splits <= large.most_splits && size.depth >= large.depth_of_split * splits; ++splits) {
    if (filled_rows * filling(groups * splits, wave) >= large.least_filling) return Tiling{unrolled(tile), splits};
  }
  return std::nullopt;
}

Tiling tile_gemm_on_matrices(const ProductSize& size, const Target& target) {
  const DeviceProfile::MatrixGemm& tuning = target.profile->matrix_gemm;
  const double cores = target.profile->cores;
  const bool is_deep = size.depth >= tuning.least_large_depth;
  Tile large = unrolled(tile_on(target.matrices, tuning.large));
  // The widest tile stages less than this one.
  const bool is_roomy = target.max_workgroup_bytes >= gemm_shared_bytes(large);
  if (!is_roomy) large.depth /= 2;

  const Tile widest = tile_on(target.matrices, tuning.widest);
  const bool fills_widest = std::fmod(size.columns, widest.threads_across) == 0 &&
                            filling(workgroups(size, widest), cores) >= tuning.least_widest_filling;
  if (is_roomy && is_deep && fills_widest) return {widest};

  const double large_splits = std::floor(std::clamp(splits_for(tuning.large_groups_of_core * cores, size, large), 1.0,
                                                    std::max(size.depth / tuning.large_depth_of_split, 1.0)));
  const bool fills_large = workgroups(size, large) * large_splits >= tuning.least_large_filling * cores;
  if (is_deep && fills_large && size.columns > tuning.most_small_columns)
    return {large, static_cast<int>(large_splits)};

  const Tile small = tile_on(target.matrices, tuning.small);
  const double splits =
      std::min({size.depth / tuning.small_depth_of_split, splits_for(tuning.small_groups_of_core * cores, size, small),
                tuning.most_small_splits});
  return {small, std::max(static_cast<int>(splits), 1)};
}

// Those on values that are loaded.
int operations_in(const Expr& factor) {
  int count = 0;
  visit({&factor, 1}, [&](const Expr& part) { count += part->has_load && part.op() != Op::Load ? 1 : 0; });
  return count;
}

bool suits(const Tile& tile, const plan::Loop& loop, const Target& target) {
  if (tile.threads() > target.max_threads || gemm_shared_bytes(tile) > target.max_workgroup_bytes) return false;
  const int operations = std::max(operations_in(loop.terms[0]), operations_in(loop.terms[1]));
  return tile.staging != Staging::None || operations <= target.profile->gemm.most_unstaged_operations;
}

Tiling tile_gemm(const ProductSize& size, const plan::Loop& loop, const Target& target, bool uses_matrices) {
  const DeviceProfile& profile = *target.profile;
  if (uses_matrices && size.depth >= profile.matrix_gemm.least_depth &&
      size.columns >= profile.matrix_gemm.least_columns)
    return tile_gemm_on_matrices(size, target);
  if (const std::optional<Tiling> large = large_tiling(size, profile)) return *large;
  const DeviceProfile::Gemm& tuning = profile.gemm;
  Tiling best;
  double least = HUGE_VAL;
  for (const auto& [tile, extra_turns, latency_us, work_us] : tuning.candidates) {
    if (!suits(tile, loop, target)) continue;
    for (const int splits : {1, 2, 3, 4, 6, 8, 12, 16}) {
      const double groups = workgroups(size, tile) * splits;
      const double turns = std::ceil(size.depth / (tile.slices * tile.depth * splits));
      if (splits > 1 && (turns < 2 || groups > tuning.most_split_groups_of_core * profile.cores)) break;
      const double partials = splits * size.batch * size.rows * size.columns;
      const double time = (turns + extra_turns) * std::hypot(latency_us, work_us * std::ceil(groups / profile.cores)) +
                          (splits > 1 ? tuning.split_us + partials * tuning.us_for_each_partial : 0);
      if (time >= least) continue;
      least = time;
      best = {tile, splits};
    }
  }
  return best;
}

// A Gemv's thread takes 16 bytes of a column's weights at a time, as far as the last step allows.
int stretch_of(const plan::Loop& loop) {
  int bits = 32;
  for (const Expr& read : loads_in(loop.terms[1])) bits = std::min(bits, bits_of(read->dtype));
  int vectors = std::min(32 / bits, 8);
  while (vectors > 1 && !(loop.reduce_axes.back().arg(0) % (4 * vectors)).is(0)) vectors /= 2;
  return vectors;
}

Tiling tile_gemv(const ProductSize& size, int stretch, const Target& target) {
  const DeviceProfile& profile = *target.profile;
  const DeviceProfile::Gemv& tuning = profile.gemv;
  const double steps = std::ceil(size.depth / stretch);
  Tile tile{.depth = stretch};
  tile.threads_across = power_of_two_below(size.batch * size.rows * size.columns / profile.cores,
                                           tuning.least_threads_across, tuning.most_threads_across);
  tile.slices = most_threads(target) / tile.threads_across;
  if (steps <= tuning.few_slices) tile.slices = std::min(tile.slices, tuning.few_slices);
  const double splits = std::min(steps / tile.slices / tuning.turns_of_split,
                                 splits_for(tuning.groups_of_core * profile.cores, size, tile));
  return {tile, splits >= tuning.least_splits ? static_cast<int>(splits) : 1};
}

// Four subgroups, each with one matrix's rows. None if the head is too long for workgroup memory.
std::optional<Tile> attention_tile_on_matrices(const ProductSize& size, const Target& target) {
  const Matrices& matrices = target.matrices;
  const int quarter = matrices.side / 4;
  const int depth = static_cast<int>(std::ceil(size.depth / quarter)) * quarter;
  const int across = matrices.subgroup_size / matrices.side;
  const int bytes = (std::max(depth, 16) + 2) * (8 * kKeysOfTurn + 24 * 4 * matrices.side);
  if (bytes > target.max_workgroup_bytes) return std::nullopt;
  const int width = std::min(static_cast<int>(std::ceil(size.columns / 4)) * 4, std::max(depth / 4 * 4, 16));
  return Tile{.columns = width / across,
              .threads_down = 4 * matrices.side,
              .threads_across = across,
              .depth = depth,
              .matrices = matrices};
}

Tiling tile_attention(const ProductSize& size, double keys, const Target& target, bool uses_matrices) {
  const DeviceProfile::Attention& tuning = target.profile->attention;
  const double cores = target.profile->cores;
  const bool is_decoding = size.rows <= tuning.most_decoding_rows;
  Tile tile;
  if (is_decoding) {
    tile.threads_across = power_of_two_below(2 * size.columns - 1, 1, tuning.most_decoding_threads_across);
    tile.slices = most_threads(target) / tile.threads_across;
  } else if (const auto fitting = uses_matrices ? attention_tile_on_matrices(size, target) : std::nullopt) {
    tile = *fitting;
  } else {
    tile = tuning.tile;
    tile.columns = power_of_two_below(std::ceil(size.columns / tile.threads_across) * 2 - 1, 1, tuning.most_columns);
    tile.threads_down = std::min(tile.threads_down, target.max_threads / tile.threads_across);
    if (tile.staging == Staging::Ahead && size.depth > tile.depth) {
      tile.depth *= 2;
      if (attention_shared_bytes(tile) > target.max_workgroup_bytes) tile.depth /= 2;
    }
    tile.is_unrolled =
        tile.columns <= tuning.most_unrolled_columns && size.batch * size.rows * keys >= tuning.least_unrolled_scores;
  }
  const double groups = std::max(workgroups(size, tile), 1.0);
  const double turns = std::ceil(keys / (is_decoding ? tile.threads() : kKeysOfTurn));
  const bool is_sparse = !is_decoding && tile.matrices.side == 0 && groups < tuning.sparse_groups_of_core * cores;
  const double wanted = std::max(tuning.groups_of_core * cores / groups, is_sparse ? tuning.least_splits : 1.0);
  const double splits = std::min({turns, wanted, tuning.most_splits});
  return {tile, splits >= tuning.least_splits ? static_cast<int>(splits) : 1};
}

}  // namespace

Tile tile_on(const Matrices& matrices, const MatrixTile& shape) {
  const int across = shape.subgroups / 2 * shape.wide * matrices.side / 4;
  const int down = shape.subgroups * matrices.subgroup_size / across;
  return {.rows = 2 * shape.high * matrices.side / down,
          .threads_down = down,
          .threads_across = across,
          .depth = shape.depth,
          .matrices = matrices};
}

ProductSize product_size(const Compilation& compilation, const plan::Kernel& kernel) {
  const std::span<const Expr> axes = kernel.axes;
  const std::span<const Expr> rows = axes.last(kernel.row_axes + kernel.column_axes).first(kernel.row_axes);
  const std::span<const Expr> reduce_axes = kernel.loops[0].reduce_axes;
  return {vectors_in(compilation, axes.first(axes.size() - rows.size() - kernel.column_axes), 1),
          vectors_in(compilation, rows, 1), vectors_in(compilation, axes.last(kernel.column_axes), 4),
          vectors_in(compilation, kernel.kind == plan::KernelKind::Attention ? reduce_axes.last(1) : reduce_axes, 4)};
}

Tiling choose_tiling(const Compilation& compilation, const plan::Kernel& kernel) {
  const Target& target = compilation.target;
  const ProductSize size = product_size(compilation, kernel);
  const plan::Loop& loop = kernel.loops[0];
  const bool uses_matrices = kernel.has_half_factors && target.matrices.side > 0;
  if (kernel.kind == plan::KernelKind::Gemm) return tile_gemm(size, loop, target, uses_matrices);
  if (kernel.kind == plan::KernelKind::Gemv) return tile_gemv(size, stretch_of(loop), target);
  const double keys = compilation.count({loop.reduce_axes[0].arg(0)});
  return tile_attention(size, keys, target, uses_matrices && loop.reduce_axes[1].arg(0).is_constant());
}

}  // namespace kiln::compile
