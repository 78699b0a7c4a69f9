// Tree ensembles. Each row goes down all trees at once, one level for each map, so that a forest costs its depth.
#include "onnx/ops/families.h"
#include "onnx/ops/ml/scores.h"
#include "onnx/ops/ml/tree_tables.h"

namespace kiln::onnx::ops {
namespace {

using namespace tree_table;  // NOLINT(google-build-using-namespace)

/// Equal votes add up to sums that differ in their last bits, by the order of adding. Nearer than this, classes are
/// tied.
constexpr double kTie = 4e-6;

class Forest {
 public:
  /// `x` is [rows, features], in the type to compare and to add in.
  Forest(const Node& node, const Tensor& x)
      : facts_(node.ints_attr(kFacts)), votes_(node.tensor_attr(kVotes)), dtype_(x.dtype()) {
    if (!node.symbols().decide(x.dim(1) >= facts_[kFeatures]))
      fail("input 0: expected at least ", facts_[kFeatures], " features, got ", describe(x));
    const Tensor roots = node.tensor_attr(kRoots);
    const Tensor tests = node.tensor_attr(kTests);
    const Tensor splits = node.tensor_attr(kSplits);
    const Tensor branches = node.tensor_attr(kBranches);
    const Shape shape{roots.dim(0), roots.dim(1), x.dim(0)};
    // With one axis, no layout can part the rows of a tree, which then stays in the cache.
    places_ = reshape(broadcast_to(unsqueeze(roots, 2), shape), {product(shape)});
    for (int64_t level = 0; level < facts_[kDepth]; ++level) {
      places_ = node.graph().map(DType::Int32, places_.shape(), [&](const Index& at) {
        const Expr place = cast(Type::Index, places_(at));
        const Expr test = tests({place});
        const Expr given = x({at[0] % x.dim(0), cast(Type::Index, test >> kFlagBits)});
        const Expr value = select(has_flag(test, kNegated), -given, given);
        const Expr split = cast(x.type(), splits({place}));
        const Expr passes = select(has_flag(test, kEquals), eq(value, split), value <= split) ||
                            (has_flag(test, kNanPasses) && is_nan(given));
        return branches({place, cast(Type::Index, passes)});
      });
    }
    places_ = reshape(places_, shape);
  }

  int64_t fact(Fact which) const { return facts_[which]; }

  /// [rows, targets]. One that gets no vote is 0.
  Tensor scores(Aggregate aggregate) const {
    if (aggregate == Aggregate::Min || aggregate == Aggregate::Max) {
      const double sign = aggregate == Aggregate::Min ? -1 : 1;
      const Tensor best =
          over_trees(Reducer::Max, [&](const Expr& vote) { return select(is_vote(vote), vote * sign, kNoVote); });
      return elementwise(dtype_, best, [&](const Expr& vote) { return select(is_vote(vote), vote * sign, 0); });
    }
    const Tensor sums = over_trees(Reducer::Sum, [&](const Expr& vote) { return select(is_vote(vote), vote, 0); });
    if (aggregate == Aggregate::Sum) return sums;
    return elementwise(dtype_, sums, [&](const Expr& sum) { return sum / (places_.dim(0) * places_.dim(1)); });
  }

  /// [rows, targets]: whether it gets any vote.
  Tensor voted() const {
    return elementwise(DType::Bool, over_trees(Reducer::Max, [](const Expr& vote) { return vote; }),
                       [&](const Expr& vote) { return is_vote(vote); });
  }

 private:
  Expr has_flag(const Expr& test, int flag) const {
    return (facts_[kVaryingFlags] & flag) != 0 ? !eq(test & flag, 0) : Expr((facts_[kCommonFlags] & flag) != 0);
  }

  Expr is_vote(const Expr& vote) const { return facts_[kHasGaps] != 0 ? !eq(vote, kNoVote) : Expr(true); }

  Tensor over_trees(Reducer reducer, UnaryFn term) const {
    const bool is_grouped = !places_.dim(0).is(1);
    const auto vote = [&](const Index& at, const Index& tree) {
      const Expr leaf = cast(Type::Index, places_({is_grouped ? at[0] : 0, tree[0], at[1]}));
      return term(cast(compute_type(dtype_), votes_({leaf, is_grouped ? 0 : at[0]})));
    };
    const Shape shape{is_grouped ? places_.dim(0) : votes_.dim(1), places_.dim(2)};
    return transpose(votes_.graph().reduce(reducer, dtype_, shape, {places_.dim(1)}, vote), {1, 0});
  }

  Ints facts_;
  Tensor votes_;
  DType dtype_;
  /// [groups, trees, rows]
  Tensor places_;
};

Tensor tree_ensemble(const Node& node) {
  const Tensor x = typed_input(node, 0, Types::Floats, 2);
  const int64_t aggregate = node.int_attr("aggregate_function", 1);
  const int64_t transform = node.int_attr("post_transform", 0);
  require(aggregate >= 0 && aggregate <= 3, "attribute \"aggregate_function\": expected 0 to 3, got ", aggregate);
  require(transform >= 0 && transform <= 4, "attribute \"post_transform\": expected 0 to 4, got ", transform);
  const Tensor scores = Forest(node, retyped(x, widened(x.dtype()))).scores(static_cast<Aggregate>(aggregate));
  return retyped(transformed(scores, static_cast<Transform>(transform)), x.dtype());
}

/// The older operators compare integers as float32.
Tensor real_rows(const Node& node) {
  const Tensor x = feature_rows(node);
  return x.dtype() == DType::Float64 ? x : retyped(x, DType::Float32);
}

/// A vector, which may be empty.
Tensor base_values(const Node& node, DType dtype) {
  if (!node.has_attr("base_values_as_tensor"))
    return real_table(node.graph(), dtype, node.floats_attr("base_values", std::vector<double>()));
  const Tensor values = node.tensor_attr("base_values_as_tensor");
  return retyped(reshape(values, {values.size()}), dtype);
}

Tensor plus_base(const Tensor& scores, const Tensor& base) {
  if (base.size().is(0)) return scores;
  require(base.dim(0) == scores.dim(1), "expected ", scores.dim(1), " base values, got ", base.dim(0));
  return elementwise(scores.dtype(), {scores, base}, [](const Exprs& v) { return v[0] + v[1]; });
}

Tensor tree_ensemble_regressor(const Node& node) {
  constexpr Aggregate kAggregates[] = {Aggregate::Sum, Aggregate::Average, Aggregate::Min, Aggregate::Max};
  const Aggregate aggregate = kAggregates[choice_attr(node, "aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
  const Tensor x = real_rows(node);
  const Tensor scores = plus_base(Forest(node, x).scores(aggregate), base_values(node, x.dtype()));
  return retyped(transformed_targets(scores, transform_attr(node)), DType::Float32);
}

/// Exporters give votes to the first class alone, and mean them for the second. The rest is as on ONNX Runtime.
Tensors two_classes(const Forest& forest, const Tensor& labels, const Tensor& base, Transform transform) {
  Graph& graph = labels.graph();
  const Tensor sums = forest.scores(Aggregate::Sum);
  const Tensor voted = forest.voted();
  require(!(base.size() > 2).is(1), "expected at most 2 base values, got ", base.size());
  const bool has_both_bases = base.size().is(2);
  const auto has_second = [&](const Expr& row) { return sums.dim(1).is(2) ? voted({row, 1}) : Expr(false); };
  const Tensor scores = graph.map(sums.dtype(), {sums.dim(0), 2}, [&](const Index& at) {
    const Expr sum = sums({at[0], 0});
    const Expr second = has_both_bases ? sum + base({1}) : sums({at[0], sums.dim(1) - 1});
    Expr first = base.size().is(0) ? sum : sum + base({0});
    if (has_both_bases) first = select(has_second(at[0]), -second, first);
    return select(at[1] > 0, select(has_second(at[0]), second, 0), select(voted({at[0], 0}), first, 0));
  });

  const bool has_one_score = forest.fact(kVotedTargets) == 1;
  const bool is_probability = has_one_score && forest.fact(kHasNegativeVotes) == 0;
  const Tensor is_second = graph.map(DType::Int32, {sums.dim(0)}, [&](const Index& at) {
    return select(has_second(at[0]), scores({at[0], 1}), scores({at[0], 0})) > (is_probability ? 0.5 * (1 + kTie) : 0);
  });
  const bool is_labelled = has_one_score || labels.dtype() == DType::String;
  const Tensor from_both = transformed(scores, transform);
  const Tensor from_first = has_both_bases ? from_both : both_classes(scores, transform, is_probability);
  return {is_labelled ? labels_at(labels, is_second) : retyped(is_second, DType::Int64),
          graph.map(DType::Float32, scores.shape(),
                    [&](const Index& at) { return select(has_second(at[0]), from_both(at), from_first(at)); })};
}

Tensors tree_ensemble_classifier(const Node& node) {
  const Tensor x = real_rows(node);
  const Forest forest(node, x);
  const Tensor labels = labels_attr(node, "classlabels_int64s");
  const Tensor base = base_values(node, x.dtype());
  if (labels.size().is(2)) return two_classes(forest, labels, base, transform_attr(node));

  const Tensor scores = plus_base(forest.scores(Aggregate::Sum), base);
  // A class without a vote or a base value cannot win.
  const Tensor standing = !base.size().is(0) ? scores
                                             : elementwise(x.dtype(), {scores, forest.voted()},
                                                           [](const Exprs& v) { return select(v[1], v[0], kNoVote); });
  const Tensor peak = reduce(Reducer::Max, standing, {1});
  const Tensor winner = reduce(Reducer::Min, DType::Int32, scores, {1}, false, [&](const Index& at) {
    const Expr best = peak({at[0], 0});
    return select(standing(at) >= best - abs(best) * kTie, at[1], labels.size() - 1);
  });
  return {labels_at(labels, winner), retyped(transformed_targets(scores, transform_attr(node)), DType::Float32)};
}

constexpr Operator kOperators[] = {
    {"ai.onnx.ml.TreeEnsemble", op<tree_ensemble>},
    {"ai.onnx.ml.TreeEnsembleClassifier", op<tree_ensemble_classifier>},
    {"ai.onnx.ml.TreeEnsembleRegressor", op<tree_ensemble_regressor>},
};

}  // namespace

Family tree_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
