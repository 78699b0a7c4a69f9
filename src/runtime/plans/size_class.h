#pragma once

#include "exec/size_evaluator.h"
#include "ir/plan/plan.h"

namespace kiln::runtime {

/// The sizes that a plan suits: those near the ones that it was compiled for. What counts is not the symbols but the
/// extents that tiles and threads are chosen by, so 8 sentences of 16 words may share a class with 2 of 64.
class SizeClass {
 public:
  /// A size that is this many times larger or smaller is of another class.
  static constexpr double kRatio = 3;

  /// Holds all sizes.
  SizeClass() = default;
  SizeClass(const plan::Plan& plan, std::span<const int64_t> symbols);

  /// The largest ratio, either way up, between an extent under these symbols and the one that was compiled for.
  double distance(std::span<const int64_t> symbols);
  bool contains(std::span<const int64_t> symbols) { return distance(symbols) < kRatio; }
  /// The like ratio of the work in the kernels that have these extents.
  double work_ratio(std::span<const int64_t> symbols);

 private:
  /// The integers are places in `sizes_`.
  struct Extent {
    int size = 0;
    /// Smaller sizes count as this.
    double least = 1;
    /// Of the heaviest kernel that has this extent.
    int results = 0;
    int terms = 0;
    double compiled_size = 0;
    double compiled_work = 0;
  };

  double value(int place) const { return static_cast<double>(sizes_[place].integer); }
  double size_of(const Extent& extent) const { return std::max(value(extent.size), extent.least); }
  double work_of(const Extent& extent) const { return value(extent.results) * value(extent.terms); }

  exec::SizeEvaluator sizes_;
  std::vector<Extent> extents_;
};

}  // namespace kiln::runtime
