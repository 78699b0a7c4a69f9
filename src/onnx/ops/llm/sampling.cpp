// Kiln's own operator that chooses tokens from logits. Its inputs are in the order of SampleInput.
#include "onnx/ops/llm/sampling.h"

#include "onnx/ops/families.h"
#include "onnx/ops/math/random.h"
#include "tensor/attention.h"

namespace kiln::onnx::ops {
namespace {

/// Finite, since a GPU need not compute with infinities.
constexpr double kForbidden = -1e30;
/// A token's depth is how far its tempered logit lies below the best. The noise that draws one never bridges this much.
constexpr double kDeepest = 32;
/// The search for a cut divides its interval into this many parts, so many times: to within 3e-5 in all.
constexpr int kParts = 32;
constexpr int kRounds = 4;

Expr setting(const Node& node, SampleSetting which) {
  return shaped_input(node, kSettings, Types::Floats, {int{kSampleSettings}})({int{which}});
}

Expr penalised(const Node& node, const Expr& logit, const Expr& count) {
  const Expr factor = setting(node, kRepetitionPenalty);
  const Expr repeated = select(count > 0, select(logit > 0, logit / factor, logit * factor), logit);
  return repeated - floor(count) * setting(node, kFrequencyPenalty) -
         select(count >= 1, setting(node, kPresencePenalty), 0);
}

Tensor scores_of(const Node& node, const Tensor& logits) {
  Graph& graph = node.graph();
  const Tensor counts = optional_shaped_input(node, kCounts, Types::Floats, {logits.dim(1)});
  const Tensor bias = optional_shaped_input(node, kBias, Types::Floats, {logits.dim(1)});
  const Tensor allowed = optional_shaped_input(node, kAllowed, Types::Integers, {ceil_div(logits.dim(1), 32)});
  const Tensor fed = optional_shaped_input(node, kFed, Types::Indices, {1, logits.dim(0)});
  const auto is_drafted = [&](const Index& at, const Index& step) {
    return step[0] > 0 && step[0] <= at[0] && eq(cast(Type::Index, fed({0, step[0]})), at[1]);
  };
  const Tensor drafted =
      fed ? graph.reduce(Reducer::Sum, DType::Float32, logits.shape(), {fed.dim(1)}, is_drafted) : fed;
  return graph.map(DType::Float32, logits.shape(), [&](const Index& at) {
    Expr score = max(logits(at), kForbidden / 2);
    if (counts) score = penalised(node, score, counts({at[1]}) + (drafted ? drafted(at) : 0));
    if (bias) score = score + bias({at[1]});
    if (!allowed) return score;
    const Expr word = cast(Type::U32, allowed({at[1] / 32}));
    return select(eq((word >> cast(Type::U32, at[1] % 32)) & 1, 0), kForbidden, score);
  });
}

/// For each row, the least depth above which the weights sum to the goal, which is given their total. Sorting a
/// vocabulary would take many times as long.
Tensor cut_of(const Tensor& depths, const Tensor& weights, UnaryFn goal) {
  Graph& graph = depths.graph();
  const Expr& rows = depths.dim(0);
  Tensor above = filled(graph, DType::Float32, {rows}, 0);
  Tensor first;
  double part = kDeepest;
  for (int round = 0; round < kRounds; ++round) {
    part /= kParts;
    const auto weight = [&](const Index& at, const Index& step) {
      const Index token{at[0], step[0]};
      return select(depths(token) < above({at[0]}) + cast(Type::F32, at[1] + 1) * part, weights(token), 0);
    };
    const Tensor sums = graph.reduce(Reducer::Sum, DType::Float32, {rows, kParts}, {depths.dim(1)}, weight);
    if (!first) first = sums;
    const auto is_short = [&](const Index& at, const Index& step) {
      return sums({at[0], step[0]}) < goal(first({at[0], kParts - 1}));
    };
    const Tensor passed = graph.reduce(Reducer::Sum, DType::Float32, {rows}, {kParts - 1}, is_short);
    above = graph.map(DType::Float32, {rows}, [&](const Index& at) { return above(at) + passed(at) * part; });
  }
  return graph.map(DType::Float32, {rows}, [&](const Index& at) { return above(at) + part; });
}

/// Scores whose largest is a draw from the distribution: the exponential race. Its noise follows from the position, so
/// a token is the same however many are drawn at once.
Tensor raced(const Node& node, const Tensor& scores) {
  Graph& graph = node.graph();
  const Tensor peak = reduce(Reducer::Max, scores, {1});
  const Expr temperature = setting(node, kTemperature);
  const Tensor depths = elementwise(DType::Float32, {scores, peak}, [&](const Exprs& v) {
    return select(v[1] - v[0] < kDeepest * temperature, (v[1] - v[0]) / temperature, kDeepest);
  });
  Tensor cut = filled(graph, DType::Float32, {scores.dim(0)}, kDeepest);
  if (flag_attr(node, "top_k")) {
    cut = cut_of(depths, filled(graph, DType::Float32, depths.shape(), 1),
                 [&](const Expr&) { return setting(node, kTopK); });
  }
  if (flag_attr(node, "top_p")) {
    const Tensor weights = graph.map(DType::Float32, depths.shape(), [&](const Index& at) {
      return select(depths(at) < cut({at[0]}), exp(-depths(at)), 0);
    });
    cut = cut_of(depths, weights, [&](const Expr& total) { return total * setting(node, kTopP); });
  }
  const Tensor draw = shaped_input(node, kDraw, Types::Integers, {2});
  return graph.map(DType::Float32, scores.shape(), [&](const Index& at) {
    const Expr key = mix(mix(cast(Type::U32, draw({0}))) + cast(Type::U32, draw({1})) + cast(Type::U32, at[0]));
    const Expr uniform = min((cast(Type::F32, random_bits(key, at[1])) + 0.5) * 0x1p-32, 1 - 0x1p-24);
    const Expr is_kept = depths(at) < cut({at[0]}) && depths(at) <= setting(node, kMostDepth);
    return select(is_kept, -depths(at) - log(-log1p(-uniform)), kForbidden);
  });
}

/// Gives the tokens [1,rows], the counts with the first of them, the likeliest tokens of each row after its own, and
/// the log-probabilities of those.
Tensors sample(const Node& node) {
  Graph& graph = node.graph();
  const Tensor given = ranked_input(node, kLogits, Types::Floats, 2);
  const Expr vocabulary = node.symbols().pin(given.dim(-1));
  const Tensor logits = reshape(given, {product(head(given.shape(), given.rank() - 1)), vocabulary});
  const Expr& rows = logits.dim(0);
  const Tensor scores = scores_of(node, logits);
  const Tensor best = position_of(Reducer::Max, node.has_input(kDraw) ? raced(node, scores) : scores, 1, false, false);

  const Tensor counts = graph.map(DType::Float32, {vocabulary}, [&](const Index& at) {
    return node.has_input(kCounts) ? node.input(kCounts)(at) + cast(Type::F32, eq(best({0}), at[0])) : 0;
  });
  const Expr top = min(node.int_attr("top", 0), vocabulary);
  const Tensor ranking = top.is(0) ? Tensor() : graph.sort(logits, true, top);
  const Tensor listed = graph.map(DType::Int32, {rows, top + 1}, [&](const Index& at) {
    return ranking ? select(at[1] < 1, best({at[0]}), ranking({at[0], max(at[1] - 1, 0)})) : best({at[0]});
  });
  const Tensor logprobs = moved(log_softmax(DType::Float32, logits, {1}), listed.shape(),
                                [&](const Index& at) { return Index{at[0], safe_position(listed(at), vocabulary)}; });
  return {retyped(reshape(best, {1, rows}), node.dtype_attr("to")), counts, listed, logprobs};
}

constexpr Operator kOperators[] = {
    {"kiln.Sample", op<sample>},
};

}  // namespace

Family sampling_operators() { return kOperators; }

}  // namespace kiln::onnx::ops
