#include "compile/schedule/tiles.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compile/schedule/thread_mapping.h"
#include "compile/schedule/tile_rules.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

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
  tile.threads_across =
      power_of_two_below(size.batch * size.rows * size.columns / (tuning.groups_of_core * profile.cores),
                         tuning.least_threads_across, tuning.most_threads_across);
  tile.slices = most_threads(target) / tile.threads_across;
  if (steps <= tuning.few_slices) tile.slices = std::min(tile.slices, tuning.few_slices);
  if (steps < tile.slices && stretch > 1 && steps > tuning.few_slices) tile.depth /= 2;
  const double splits = std::min(steps / tile.slices / tuning.turns_of_split,
                                 splits_for(tuning.groups_of_core * profile.cores, size, tile));
  return {tile, splits >= tuning.least_splits ? static_cast<int>(splits) : 1};
}

}  // namespace

double workgroups(const ProductSize& size, const Tile& tile) {
  return size.batch * std::ceil(size.rows / (tile.rows * tile.threads_down)) *
         std::ceil(size.columns / (tile.columns * tile.threads_across));
}

int power_of_two_below(double limit, int least, int most) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::clamp<double>(limit, least, most))));
}

double splits_for(double wanted, const ProductSize& size, const Tile& tile) {
  return wanted / std::max(workgroups(size, tile), 1.0);
}

TimedTiling fastest_split(const ProductSize& size, double turns, const DeviceProfile::GemmCandidate& candidate,
                          const DeviceProfile& profile) {
  const auto& [tile, extra_turns, latency_us, work_us] = candidate;
  const DeviceProfile::Gemm& tuning = profile.gemm;
  TimedTiling best;
  for (const int splits : {1, 2, 3, 4, 6, 8, 12, 16}) {
    const double groups = workgroups(size, tile) * splits;
    const double own_turns = std::ceil(turns / splits);
    if (splits > 1 && (own_turns < 2 || groups > tuning.most_split_groups_of_core * profile.cores)) break;
    if (splits > 1 && tile.arithmetic == Arithmetic::Halves) break;
    const double partials = splits * size.batch * size.rows * size.columns;
    const double us = (own_turns + extra_turns) * std::hypot(latency_us, work_us * std::ceil(groups / profile.cores)) +
                      (splits > 1 ? tuning.split_us + partials * tuning.us_for_each_partial : 0);
    if (us < best.us) best = {{tile, splits}, us};
  }
  return best;
}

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
  if (kernel.kind == plan::KernelKind::Gemm) return tile_gemm(compilation, kernel, size, uses_matrices);
  if (kernel.kind == plan::KernelKind::Gemv) return tile_gemv(size, stretch_of(loop), target);
  return tile_attention(compilation, kernel, size, uses_matrices);
}

}  // namespace kiln::compile
