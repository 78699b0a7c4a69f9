#include <algorithm>
#include <cfloat>
#include <ranges>

#include "compile/passes.h"
#include "ir/expr/rewrite.h"

namespace kiln::compile {
namespace {

/// A block's squares lose at most this factor of their precision, where its sample lies far from its other terms.
constexpr int kBlockTerms = 256;
constexpr size_t kMostAxes = 16;

/// Cuts the sum of a norm's terms, and that of their squared distances from the mean, along one reduce axis.
class Blocks {
 public:
  Blocks(Compilation& compilation, const Definition& sum) : compilation_(compilation), sum_(sum) {
    const Exprs steps = vars_used(reduce_axes_of(sum), sum.body[0]);
    for (const Expr& read : loads_in(sum.body)) {
      for (const Expr& axis : vars_used(axes_of(sum), read)) {
        for (const Expr& step : steps) {
          if (std::ranges::count(read->args, axis * step.arg(0) + step) == 0) continue;
          group_ = axis;
          member_ = step;
        }
      }
    }
    const auto length_of = [&](const Expr& step) { return step.defined() ? compilation.count({step.arg(0)}) : 0; };
    for (const Expr& step : steps) {
      if (step != member_ && length_of(step) >= length_of(along_)) along_ = step;
    }
  }

  // A block is summed about one of its own terms, since the mean is not known yet.
  void split(Definition& sum, Definition& squares, const Expr& mean) {
    if (!along_.defined()) return;
    const Expr& length = along_.arg(0);
    const auto size = static_cast<int>(compilation_.threshold(kBlockTerms));
    const Expr blocks = sum_.extents[along_->id - sum_.shape.size()] = ceil_div(length, size);
    const Expr first = var(along_->id, blocks) * size;
    const Expr count = min(length - first, size);
    const auto term_at = [&](const Expr& offset) {
      Exprs values(kMaxVars);
      values[along_->id] = first + offset;
      return substitute(sum_.body[0], values);
    };
    // An image's edge is often unlike the rest, and an infinity would cancel itself.
    const Expr middle = term_at(count / 2);
    const Expr sample = select(abs(middle) <= FLT_MAX, middle, 0);
    const Expr steps = min(length, size);
    const Expr step = spare_vars(sum_)(steps);
    const Expr distance = select(first + step < length, term_at(step) - sample, 0);
    const Expr linear = summed(distance, steps);
    const Expr square = summed(distance * distance, steps);

    const Expr shift = sample - mean;
    sum.extents = squares.extents = sum_.extents;
    sum.body = {linear + cast(Type::F32, count) * sample};
    squares.body = {square + shift * (2 * linear + cast(Type::F32, count) * shift)};
  }

 private:
  // A load of each block's sum. A group's channels become one axis with the groups, so that threads read whole pixels.
  Expr summed(const Expr& term, const Expr& steps) const {
    Definition blocks = sum_;
    blocks.dtype = DType::Float32;
    blocks.shape.insert(blocks.shape.end(), sum_.extents.begin(), sum_.extents.end());
    blocks.extents = {steps};
    Exprs index = axes_of(blocks);
    Exprs values(kMaxVars);
    if (member_.defined()) {
      const Expr& size = member_.arg(0);
      const Expr channel = var(group_->id, blocks.shape[group_->id] = group_.arg(0) * size);
      blocks.shape[member_->id] = 1;
      values[group_->id] = channel / size;
      values[member_->id] = channel % size;
      index[group_->id] = group_ * size + member_;
      index[member_->id] = 0;
    }
    blocks.body = {substitute(term, values)};
    return compilation_.graph.add(std::move(blocks))(index);
  }

  Compilation& compilation_;
  Definition sum_;
  /// The longest reduce axis but `member_`.
  Expr along_;
  /// Of a group norm: the axis of its groups, and the reduce axis of a group's channels.
  Expr group_;
  Expr member_;
};

}  // namespace

void split_moments(Compilation& compilation) {
  const auto is_long_sum = [&](int id) {
    const Definition& tensor = compilation.graph[id];
    return tensor.kind == Kind::Reduce && tensor.reducer == Reducer::Sum && tensor.body[0].type() == Type::F32 &&
           tensor.shape.size() + tensor.extents.size() <= kMostAxes &&
           compilation.count(tensor.extents) >=
               compilation.threshold(compilation.profile().rewrites.least_terms_in_blocks);
  };
  if (std::ranges::none_of(std::views::iota(0, compilation.graph.size()), is_long_sum)) return;
  ExprMap<int> sums;  // by their terms
  for (const int id : UseAnalysis(compilation).order) {
    if (!is_long_sum(id)) continue;
    Definition& squares = compilation.graph[id];
    const Expr square = squares.body[0];
    sums[square] = id;
    if (square.op() != Op::Mul || square.arg(0) != square.arg(1) || square.arg(0).op() != Op::Sub) continue;
    const auto found = sums.find(square.arg(0).arg(0));
    const Expr& mean = square.arg(0).arg(1);
    if (found == sums.end() || !vars_used(reduce_axes_of(squares), mean).empty()) continue;
    Definition& sum = compilation.graph[found->second];
    const bool has_bindings = std::ssize(loads_in(square)) + 2 <= most_tensors_in_formula(compilation.target);
    if (sum.shape != squares.shape || sum.extents != squares.extents || !has_bindings) continue;
    sums.erase(found);
    Blocks(compilation, sum).split(sum, squares, mean);
  }
}

}  // namespace kiln::compile
