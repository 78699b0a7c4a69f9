#include "support/pass_test.h"

namespace kiln::testing {
namespace {

class Rewrite : public PassTest {
 protected:
  /// 3x3, with padding.
  Tensor convolution(const Tensor& image, int outputs) {
    const graph::Slide slide{.input = image.dim(2), .output = image.dim(2), .kernel = 3, .pad_begin = 1, .pad_end = 1};
    return convolve(DType::Float32, image, weight({outputs, image.dim(1), 3, 3}), {{slide, slide}}, 1);
  }
  Tensor attention(int head_size) {
    return times(softmax(times(input({6, head_size}), input({head_size, 7}))), input({7, head_size}));
  }
};

TEST_F(Rewrite, AnOutputThatIsAWeightIsCopied) {
  rewrite_to("copy_outputs", {weight({3})});
  EXPECT_EQ(graph[graph.outputs[0]].kind, Kind::Map);
}

TEST_F(Rewrite, AScaleMovesIntoSmallWeights) {
  const Tensor sums = times(input({5, 6}), weight({6, 4}));
  const Tensor y = combined(Op::Mul, sums, weight({4}));
  rewrite_to("fold_scales", {y});
  EXPECT_EQ(loads_in(sums.definition().body[1]).size(), 2);
  EXPECT_EQ(graph::operands_of(y.definition()), std::vector{sums.id()});
}

TEST_F(Rewrite, SmallConstantsAreComputedOnTheHost) {
  const Tensor bias = reduce(Reducer::Sum, weight({8, 3}), {0});
  rewrite_to("fold_constants", {combined(Op::Add, input({2, 3}), bias)});
  EXPECT_TRUE(live(Kind::Reduce).empty());
}

TEST_F(Rewrite, ASoftmaxBetweenProductsIsAttention) {
  run_to("recognise_attention", {attention(8)});
  EXPECT_EQ(live(Kind::Attention).size(), 1);
  EXPECT_TRUE(live(Kind::Contract).empty() && live(Kind::Reduce).empty());
}

TEST_F(Rewrite, AHeadPastTheProfilesLimitStaysTwoProducts) {
  profile().attention.most_head_size = 4;
  rewrite_to("recognise_attention", {attention(8)});
  EXPECT_EQ(live(Kind::Contract).size(), 2);
}

TEST_F(Rewrite, ALongSortIsMergedFromRuns) {
  profile().rewrites.sorted_run = 4;
  const Tensor order = graph.sort(input({2, 21}), false, 7);
  rewrite_to("expand_sorts", {elementwise(DType::Float32, order, [](const Expr& place) { return place; })});
  EXPECT_EQ(live(Kind::Sort).size(), 1);
  const std::vector<int> merges = live(Kind::Scatter);
  ASSERT_EQ(merges.size(), 3);
  EXPECT_EQ(graph[merges[0]].shape, (graph::Shape{2, 3, 7}));  // no run grows beyond what is wanted
}

TEST_F(Rewrite, AFewOfALongRowAreFoundInRounds) {
  profile().rewrites.sorted_run = 4;
  profile().rewrites.sorted_piece = 8;
  const Tensor order = graph.sort(input({2, 101}), true, 2);
  rewrite_to("expand_sorts", {elementwise(DType::Float32, order, [](const Expr& place) { return place; })});
  EXPECT_EQ(live(Kind::Sort).size(), 3);  // of 101, 26 and 8
  EXPECT_TRUE(live(Kind::Scatter).empty());
}

TEST_F(Rewrite, OnlyShortReductionsAreUnrolled) {
  const Tensor longer = reduce(Reducer::Sum, input({3, 5}), {1});
  rewrite_to("unroll_reductions", {reduce(Reducer::Max, input({3, 4}), {1}), longer});
  EXPECT_EQ(live(Kind::Reduce), std::vector{longer.id()});
}

TEST_F(Rewrite, AScaleOfLargeWeightsMovesBehindTheSum) {
  const Tensor weights = weight({70, 64});
  rewrite_to("factor_scales", {times(input({2, 70}), combined(Op::Mul, weights, weight({64})))});
  EXPECT_EQ(graph[live(Kind::Contract).at(0)].body[1]->id, weights.id());
}

TEST_F(Rewrite, WinogradSumsOverChannelsAlone) {
  profile().convolutions = {.least_winograd_channels = 4, .least_winograd_pixels = 16, .least_winograd_work = 0};
  rewrite_to("fast_convolutions", {convolution(input({1, 4, 6, 6}), 4)});
  EXPECT_EQ(graph[live(Kind::Contract).at(0)].extents, Exprs{4});
}

TEST_F(Rewrite, WinogradIsRefusedBeforeARounding) {
  profile().convolutions = {.least_winograd_channels = 4, .least_winograd_pixels = 16, .least_winograd_work = 0};
  rewrite_to("fast_convolutions",
             {mapped(convolution(input({1, 4, 6, 6}), 4), [](const Expr& x) { return floor(x); })});
  EXPECT_EQ(graph[live(Kind::Contract).at(0)].extents, (Exprs{3, 3, 4}));
  EXPECT_EQ(plan().refusals.size(), 1);
}

TEST_F(Rewrite, AnUpsamplingLeavesFourTaps) {
  const Tensor doubled = moved(input({1, 3, 3, 3}), {1, 3, 6, 6},
                               [](const graph::Index& at) { return graph::Index{at[0], at[1], at[2] / 2, at[3] / 2}; });
  rewrite_to("fast_convolutions", {convolution(doubled, 2)});
  EXPECT_EQ(graph[live(Kind::Contract).at(0)].extents, (Exprs{2, 2, 3}));
}

TEST_F(Rewrite, AReshapedReduceAxisFallsIntoItsDigits) {
  const Tensor sums = reduce(Reducer::Sum, reshape(input({2, 3, 5}), {2, 15}), {1});
  rewrite_to("split_reduce_axes", {sums});
  EXPECT_EQ(sums.definition().extents, (Exprs{3, 5}));
}

}  // namespace
}  // namespace kiln::testing
