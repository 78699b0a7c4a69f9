#include <algorithm>
#include <optional>

#include "compile/schedule/tile_rules.h"
#include "device/workgroup_memory.h"
#include "ir/expr/quantised.h"
#include "ir/plan/visible_keys.h"

namespace kiln::compile {
namespace {

// The size of the fewest equal parts, of at most `most`, that cover `count`.
int even_share(double count, int most) {
  return static_cast<int>(std::ceil(std::max(count, 1.0) / std::ceil(std::max(count, 1.0) / most)));
}

// Four subgroups, each with one matrix's rows. None if the head is too long for workgroup memory.
std::optional<Tile> attention_tile_on_matrices(const ProductSize& size, const Target& target) {
  const Matrices& matrices = target.matrices;
  const int quarter = matrices.side / 4;
  const int depth = static_cast<int>(std::ceil(size.depth / quarter)) * quarter;
  const int across = matrices.subgroup_size / matrices.side;
  const int bytes = (std::max(depth, 16) + 2) * (8 * keys_of_turn({.matrices = matrices}) + 24 * 4 * matrices.side);
  if (bytes > target.max_workgroup_bytes) return std::nullopt;
  const int width = std::min(static_cast<int>(std::ceil(size.columns / 4)) * 4, std::max(depth / 4 * 4, 16));
  return Tile{.columns = width / across,
              .threads_down = 4 * matrices.side,
              .threads_across = across,
              .depth = depth,
              .matrices = matrices};
}

// For attention.wgsl.
Tiling tile_attention_ahead(const ProductSize& size, double keys, const Target& target, bool may_use_halves) {
  const DeviceProfile::Attention& tuning = target.profile->attention;
  Tile tile = tuning.tile;
  const double height = tile.rows * tile.threads_down;
  if (size.columns > tuning.most_upright_columns * tile.threads_across) {
    std::swap(tile.threads_down, tile.threads_across);
  } else if (std::ceil(2 * size.rows / height) <= 1.5 * std::ceil(size.rows / height)) {
    tile.threads_down /= 2;
  }
  tile.columns = even_share(size.columns / tile.threads_across, tuning.most_columns);
  // At least four values must fit where the keys were.
  const auto fit_depth = [&] { tile.depth = std::max(even_share(size.depth, tuning.tile.depth), tile.columns); };
  for (fit_depth(); attention_shared_bytes(tile) > target.max_workgroup_bytes; fit_depth()) tile.columns /= 2;
  Tile on_halves = tile;
  on_halves.arithmetic = Arithmetic::Halves;
  on_halves.depth = even_share(size.depth / 2, tuning.tile.depth);
  if (may_use_halves && tile.threads_across == tuning.tile.threads_across &&
      attention_shared_bytes(on_halves) <= target.max_workgroup_bytes)
    tile = on_halves;
  const double terms =
      4.0 * tile.rows * tile.threads_down * keys_of_turn(tile) * (size.depth + tile.columns * tile.threads_across);
  const double work_us = terms / tuning.terms_of_microsecond;
  return fastest_split(size, keys / keys_of_turn(tile), {tile, 1, tuning.latency_of_turn * work_us, work_us},
                       *target.profile)
      .tiling;
}

// For decode_attention.wgsl. Half as many threads for a key were no faster.
Tiling tile_decoding(const Compilation& compilation, const plan::Loop& loop, const ProductSize& size, double keys) {
  const DeviceProfile& profile = compilation.profile();
  const DeviceProfile::Attention& tuning = profile.attention;
  Tile tile;
  tile.threads_across = power_of_two_below(2 * size.depth - 1, 2, tuning.most_decoding_threads_across);
  tile.slices = most_threads(compilation.target) / tile.threads_across;
  tile.depth = static_cast<int>(std::max(std::ceil(size.depth / tile.threads_across), 1.0));
  tile.columns = size.columns > tile.threads_across ? 2 : 1;
  compilation.graph.symbols.decide(loop.reduce_axes[1].arg(0) <= 4 * tile.depth * tile.threads_across);
  const double turns = std::ceil(keys / (4 * tile.slices));
  // The time for the turns falls with the number of parts, and that for joining them grows.
  const double splits = std::min({turns, std::sqrt(tuning.parts_joined_in_turn * turns), tuning.most_decoding_splits,
                                  splits_for(tuning.decoding_groups_of_core * profile.cores, size, tile)});
  return {tile, turns >= tuning.least_decoding_turns && splits >= 2 ? static_cast<int>(splits) : 1};
}

// The template falls back on what it has staged, so that must be exact.
bool may_use_halves(const Compilation& compilation, const plan::Loop& loop, double keys) {
  return compilation.target.features.halves &&
         keys >= compilation.threshold(compilation.profile().attention.least_keys_of_halves) &&
         std::ranges::all_of(std::span(loop.terms).first(plan::kLogit), is_stored_half) &&
         plan::scale_of_scores(loop.terms[plan::kLogit]).defined();
}

}  // namespace

Tiling tile_attention(const Compilation& compilation, const plan::Kernel& kernel, const ProductSize& size,
                      bool uses_matrices) {
  const Target& target = compilation.target;
  const plan::Loop& loop = kernel.loops[0];
  const double keys = compilation.count({loop.reduce_axes[0].arg(0)});
  const DeviceProfile::Attention& tuning = target.profile->attention;
  const double cores = target.profile->cores;
  if (size.rows <= tuning.most_decoding_rows && size.depth <= tuning.most_decoding_depth)
    return tile_decoding(compilation, loop, size, keys);
  Tile tile;
  if (const auto fitting = uses_matrices && loop.reduce_axes[1].arg(0).is_constant()
                               ? attention_tile_on_matrices(size, target)
                               : std::nullopt) {
    tile = *fitting;
  } else if (tuning.tile.staging == Staging::Ahead) {
    return tile_attention_ahead(size, keys, target, may_use_halves(compilation, loop, keys));
  } else {
    tile = tuning.tile;
    tile.columns = power_of_two_below(std::ceil(size.columns / tile.threads_across) * 2 - 1, 1, tuning.most_columns);
    tile.threads_down = std::min(tile.threads_down, target.max_threads / tile.threads_across);
    if (may_use_halves(compilation, loop, keys)) tile.arithmetic = Arithmetic::Halves;
  }
  const double groups = std::max(workgroups(size, tile), 1.0);
  const double turns = std::ceil(keys / keys_of_turn(tile));
  const bool is_sparse = tile.matrices.side == 0 && groups < tuning.sparse_groups_of_core * cores;
  const double wanted = std::max(tuning.groups_of_core * cores / groups, is_sparse ? tuning.least_splits : 1.0);
  const double splits = std::min({turns, wanted, tuning.most_splits});
  return {tile, splits >= tuning.least_splits ? static_cast<int>(splits) : 1};
}

}  // namespace kiln::compile
