#include "runtime/plans/size_class.h"

#include <algorithm>

namespace kiln::runtime {
namespace {

/// A kernel of fewer terms takes as long as its dispatch, however it is tiled.
constexpr double kLeastWork = 1 << 18;
/// Decoding takes this many keys in one turn, so a cache that is shorter calls for no other plan.
constexpr double kLeastKeys = 256;

}  // namespace

SizeClass::SizeClass(const plan::Plan& plan, std::span<const int64_t> symbols) {
  if (symbols.empty()) return;
  std::vector<Extent> all;
  for (const plan::Kernel& kernel : plan.kernels) {
    if (kernel.kind == plan::KernelKind::Elementwise) continue;
    const std::span<const Expr> axes = kernel.axes;
    const Exprs& reduce_axes = kernel.loops[0].reduce_axes;
    const Expr results = product(plan::extents_of(axes));
    const Expr terms = is_sorting(kernel) ? plan::extents_of(reduce_axes)[1] : product(plan::extents_of(reduce_axes));
    const auto add = [&](const Expr& size, double least = 1) {
      if (size->has_symbol) all.push_back({sizes_.add(size), least, sizes_.add(results), sizes_.add(terms)});
    };
    add(results);
    add(product(plan::extents_of(axes.last(kernel.row_axes + kernel.column_axes).first(kernel.row_axes))));
    if (kernel.kind == plan::KernelKind::Attention) {
      add(plan::extents_of(reduce_axes)[0], kLeastKeys);
    } else {
      add(terms);
    }
  }
  sizes_.evaluate(symbols);
  for (Extent& extent : all) {
    extent.compiled_size = size_of(extent);
    extent.compiled_work = work_of(extent);
    const auto same = std::ranges::find_if(
        extents_, [&](const Extent& other) { return other.size == extent.size && other.least == extent.least; });
    if (same == extents_.end()) {
      extents_.push_back(extent);
    } else if (extent.compiled_work > same->compiled_work) {
      *same = extent;
    }
  }
}

double SizeClass::distance(std::span<const int64_t> symbols) {
  sizes_.evaluate(symbols);
  double farthest = 1;
  for (const Extent& extent : extents_) {
    if (std::max(work_of(extent), extent.compiled_work) < kLeastWork) continue;
    const double size = size_of(extent);
    farthest = std::max({farthest, size / extent.compiled_size, extent.compiled_size / size});
  }
  return farthest;
}

double SizeClass::work_ratio(std::span<const int64_t> symbols) {
  sizes_.evaluate(symbols);
  double work = 1;
  double compiled_work = 1;
  for (const Extent& extent : extents_) {
    work += work_of(extent);
    compiled_work += extent.compiled_work;
  }
  return std::max(work / compiled_work, compiled_work / work);
}

}  // namespace kiln::runtime
