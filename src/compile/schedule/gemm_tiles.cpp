#include <algorithm>
#include <optional>

#include "compile/schedule/thread_mapping.h"
#include "compile/schedule/tile_rules.h"
#include "device/workgroup_memory.h"
#include "ir/expr/quantised.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

/// Fewer sums would too often be small by chance, and have a product on halves computed again.
constexpr double kLeastJudgedColumns = 4;
constexpr int kMostOperationsOfHalves = 3;

Tile unrolled(Tile tile) {
  tile.is_unrolled = true;
  return tile;
}

// The share of a GPU that is busy when it takes `groups` workgroups, `wave` at a time.
double filling(double groups, double wave) { return groups / (wave * std::max(std::ceil(groups / wave), 1.0)); }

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
  if (tile.arithmetic == Arithmetic::Halves && (tile.slices > 1 || tile.rows % 4 != 0)) return false;
  const int operations = std::max(operations_in(loop.terms[0]), operations_in(loop.terms[1]));
  return tile.staging != Staging::None ||
         (tile.arithmetic == Arithmetic::Plain && operations <= target.profile->gemm.most_unstaged_operations);
}

TimedTiling tile_gemm_in(Arithmetic arithmetic, const Compilation& compilation, ProductSize size,
                         const plan::Loop& loop) {
  const DeviceProfile& profile = compilation.profile();
  size.depth = vectors_in(compilation, loop.reduce_axes, 4 * steps_of_word(arithmetic));
  const double turn = arithmetic == Arithmetic::Plain    ? 1
                      : arithmetic == Arithmetic::Halves ? profile.gemm.turn_of_halves
                                                         : profile.gemm.turn_of_bytes;
  TimedTiling best;
  for (DeviceProfile::GemmCandidate candidate : profile.gemm.candidates) {
    Tile& tile = candidate.tile;
    tile.arithmetic = arithmetic;
    candidate.work_us *= turn;
    if (!suits(tile, loop, compilation.target)) continue;
    const TimedTiling timed = fastest_split(size, size.depth / (tile.slices * tile.depth), candidate, profile);
    if (timed.us < best.us) best = timed;
  }
  return best;
}

Arithmetic arithmetic_for(const Compilation& compilation, const plan::Kernel& kernel, const ProductSize& size) {
  const plan::Loop& loop = kernel.loops[0];
  const DeviceProfile::Gemm& tuning = compilation.profile().gemm;
  // An image's three channels would be padded to whole vectors of words.
  const auto takes_at_most = [&](Arithmetic arithmetic, double share) {
    return vectors_in(compilation, loop.reduce_axes, 4 * steps_of_word(arithmetic)) <= share * size.depth;
  };
  const auto is_of_bytes = [&](const Expr& term) {
    const std::optional<Quantised> factor = as_quantised(term, loop.reduce_axes);
    return term.type() == Type::I32 && factor && factor->has_zero_code();
  };
  if (multiplies_bytes(compilation.target) && takes_at_most(Arithmetic::Bytes, 0.5) &&
      std::ranges::all_of(loop.terms, is_of_bytes))
    return Arithmetic::Bytes;
  const auto is_of_scaled_bytes = [&](const Expr& term) {
    return as_scaled_bytes(term, loop.reduce_axes.back()).has_value();
  };
  if (multiplies_bytes(compilation.target) && std::ranges::all_of(loop.terms, is_of_scaled_bytes))
    return Arithmetic::ScaledBytes;
  if (!kernel.has_half_factors || !compilation.target.features.halves) return Arithmetic::Plain;
  // Eight steps of a long formula at once would leave a small GPU no registers for the runs.
  if (operations_in(loop.terms[0]) > kMostOperationsOfHalves ||
      static_cast<double>(loads_in(loop.terms[0]).size()) > tuning.most_loads_of_halves)
    return Arithmetic::Plain;
  const double terms = 16 * size.batch * size.rows * size.columns * size.depth;
  const bool repays = size.depth >= compilation.threshold(tuning.least_depth_of_halves) &&
                      size.columns >= kLeastJudgedColumns &&
                      terms >= compilation.threshold(tuning.least_terms_of_halves);
  return takes_at_most(Arithmetic::Halves, 0.6) && repays ? Arithmetic::Halves : Arithmetic::Plain;
}

}  // namespace

Tiling tile_gemm(const Compilation& compilation, const plan::Kernel& kernel, const ProductSize& size,
                 bool uses_matrices) {
  const DeviceProfile::MatrixGemm& on_matrices = compilation.profile().matrix_gemm;
  if (uses_matrices && size.depth >= on_matrices.least_depth && size.columns >= on_matrices.least_columns)
    return tile_gemm_on_matrices(size, compilation.target);
  const plan::Loop& loop = kernel.loops[0];
  const auto or_large_tile = [&](const Tiling& small) {
    const Arithmetic own = small.tile.arithmetic;
    const ProductSize in_words{size.batch, size.rows, size.columns, size.depth / steps_of_word(own)};
    std::optional<Tiling> large = large_tiling(in_words, compilation.profile());
    if (!large || own == Arithmetic::ScaledBytes) return small;
    large->tile.arithmetic = own;
    return *large;
  };
  const Arithmetic arithmetic = arithmetic_for(compilation, kernel, size);
  const TimedTiling best = tile_gemm_in(arithmetic, compilation, size, loop);
  if (arithmetic != Arithmetic::Halves) return or_large_tile(best.tiling);
  // Halves cannot be split, which a product with few tiles may need more.
  const TimedTiling plain = tile_gemm_in(Arithmetic::Plain, compilation, size, loop);
  return best.us < plain.us || compilation.target.options.low_thresholds ? best.tiling : or_large_tile(plain.tiling);
}

}  // namespace kiln::compile
