#include <numeric>

#include "support/expect_error.h"
#include "support/traced_model.h"

namespace kiln::testing {
namespace {

using enum DType;
using Floats = std::vector<float>;
using onnx::LiveTensor;

/// 0, 1, 2...
LiveTensor ramp(const Dims& dims) {
  Floats values(count_of(dims));
  std::iota(values.begin(), values.end(), 0.0F);
  return on_host(Float32, dims, values);
}

LiveTensor ints(const Dims& values) { return on_host(Int64, {std::ssize(values)}, values); }
LiveTensor scalar(int64_t value) { return on_host(Int64, {}, Dims{value}); }
LiveTensor flag(bool value) { return on_host(Bool, {}, std::vector<char>{value}); }

const Fields kVector = input("x", Float32, {kDynamic});

Fields branches(const std::string& condition) {
  return node("If", {condition}, {"y"},
              graph_attribute("then_branch", node("Neg", {"x"}, {"a"}) + output("a")) +
                  graph_attribute("else_branch", node("Add", {"x", "x"}, {"b"}) + output("b"))) +
         output("y");
}

/// Adds x to a total, which starts as x, and stacks the totals. `test` computes "more" from "next".
Fields summing_loop(const std::string& count, const Fields& test = node("Identity", {"go"}, {"more"})) {
  const Fields body = input("i", Int64, {}) + input("go", Bool, {}) + input("total", Float32, {kDynamic}) +
                      node("Add", {"total", "x"}, {"next"}) + test + output("more") + output("next") + output("next");
  return node("Loop", {count, "", "x"}, {"y", "all"}, graph_attribute("body", body)) + output("y") + output("all");
}

TEST(Tracer, OneSegmentServesEverySizeButZeroAndOne) {
  TracedModel model(kVector + node("Neg", {"x"}, {"y"}) + output("y"));
  for (const int size : {5, 2, 900}) EXPECT_EQ(model.run({ramp({size})})[0].dims, Dims{size});
  EXPECT_EQ(model.segments.size(), 1);
  for (const int size : {1, 0, 1}) EXPECT_EQ(model.run({ramp({size})})[0].dims, Dims{size});
  EXPECT_EQ(model.segments.size(), 3);
}

TEST(Tracer, ACacheThatGrowsFromEmptyNeedsNoSegmentForLengthOne) {
  TracedModel model(kVector + input("z", Float32, {kDynamic}) + weight("new", Float32, {1}, Floats{7}) +
                    node("Concat", {"x", "new"}, {"keys"}, int_attribute("axis", 0)) +
                    node("Concat", {"z", "new"}, {"values"}, int_attribute("axis", 0)) +
                    node("Add", {"keys", "values"}, {"y"}) + output("y"));
  Floats expected{14};
  for (int length = 0; length < 5; ++length) {
    EXPECT_EQ(values_of<float>(model.run({ramp({length}), ramp({length})})[0]), expected);
    expected.insert(expected.end() - 1, 2.0F * static_cast<float>(length));
  }
  EXPECT_EQ(model.segments.size(), 2);
}

TEST(Tracer, ASizeThatHasGrownToOneStillBroadcasts) {
  TracedModel model(kVector + input("z", Float32, {kDynamic}) + node("Add", {"x", "z"}, {"y"}) + output("y"));
  model.run({ramp({0}), ramp({1})});
  EXPECT_EQ(values_of<float>(model.run({ramp({1}), ramp({3})})[0]), (Floats{0, 1, 2}));
  EXPECT_EQ(values_of<float>(model.run({ramp({3}), ramp({3})})[0]), (Floats{0, 2, 4}));
}

TEST(Tracer, EqualNamesProveNothing) {
  TracedModel model(kVector + input("z", Float32, {kDynamic}) +
                    node("Concat", {"x", "z"}, {"y"}, int_attribute("axis", 0)) + output("y"));
  model.run({ramp({2}), ramp({2})});
  EXPECT_EQ(values_of<float>(model.run({ramp({2}), ramp({3})})[0]), (Floats{0, 1, 0, 1, 2}));
  EXPECT_EQ(model.segments.size(), 1);
}

TEST(Tracer, SizesShownEqualShareASymbolAndStayGuarded) {
  TracedModel model(kVector + input("z", Float32, {kDynamic}) + node("Add", {"x", "z"}, {"y"}) + output("y"));
  model.run({ramp({2}), ramp({2})});
  EXPECT_EQ(model.segments[0].graph->symbols.hints().size(), 1);
  expect_error([&] { model.run({ramp({2}), ramp({3})}); }, "node \"y\" (Add): ");
  EXPECT_EQ(values_of<float>(model.run({ramp({3}), ramp({3})})[0]), (Floats{0, 2, 4}));
  EXPECT_EQ(model.segments.size(), 1);
}

TEST(Tracer, AnErrorNamesInputsThatDisagree) {
  TracedModel model(kVector + input("z", Float32, {kDynamic}) + node("Add", {"x", "z"}, {"y"}) + output("y"));
  expect_error([&] { model.run({ramp({2}), ramp({3})}); }, R"(the dimension "n" is 2 in input "x" but 3 in input "z")");
}

TEST(Tracer, AnErrorNamesAPositionTableThatIsTooShort) {
  TracedModel model(kVector + weight("table", Float32, {3}, Floats{10, 20, 30}) + int_weight("zero", {0}) +
                    node("Shape", {"x"}, {"length"}) + node("Slice", {"table", "zero", "length"}, {"positions"}) +
                    node("Add", {"x", "positions"}, {"y"}) + output("y"));
  EXPECT_EQ(values_of<float>(model.run({ramp({3})})[0]), (Floats{10, 21, 32}));
  expect_error([&] { model.run({ramp({4})}); }, R"(node "positions" (Slice) needs 4 entries of a table that has 3)");
  EXPECT_EQ(values_of<float>(model.run({ramp({2})})[0]), (Floats{10, 21}));
}

TEST(Tracer, FreeDimensionsAreConstants) {
  TracedModel model(kVector + node("Neg", {"x"}, {"y"}) + output("y"), {.free_dimensions = {{"n", 4}}});
  model.run({ramp({4})});
  EXPECT_TRUE(model.segments[0].graph->symbols.hints().empty());
}

TEST(Tracer, ShapeArithmeticStaysOnTheHost) {
  TracedModel model(input("x", Float32, {kDynamic, 6}) + int_weight("by", {3, 1}) + int_weight("over", {1, 3}) +
                    node("Shape", {"x"}, {"s"}) + node("Mul", {"s", "by"}, {"t"}) + node("Div", {"t", "over"}, {"u"}) +
                    node("Reshape", {"x", "u"}, {"y"}) + output("y") + output("u"));
  for (const int rows : {2, 7}) {
    const auto outputs = model.run({on_gpu(ramp({rows, 6}))});
    EXPECT_EQ(outputs[0].dims, (Dims{3 * rows, 2}));
    ASSERT_TRUE(outputs[1].host);
    EXPECT_EQ(values_of<int64_t>(outputs[1]), outputs[0].dims);
  }
  ASSERT_EQ(model.segments.size(), 1);
  const graph::Graph& graph = *model.segments[0].graph;
  ASSERT_EQ(graph.outputs.size(), 1);
  EXPECT_EQ(graph[graph.outputs[0]].shape, (Exprs{symbol(0) * 3, 2}));
}

TEST(Tracer, ASizeThatHasBeenThroughManyOperatorsIsStillKnown) {
  Fields graph = input("0", Float32, {kDynamic}) + weight("scale", Float32, {1}, Floats{1.1F});
  for (int i = 0; i < 60; ++i) graph += node("Resize", {std::to_string(i), "", "scale"}, {std::to_string(i + 1)});
  TracedModel model(graph + node("Shape", {"60"}, {"s"}) + node("Reshape", {"60", "s"}, {"y"}) + output("y"));
  model.run({ramp({12})});
  EXPECT_EQ(model.segments_run, 1);
}

const Fields kPrefix = input("x", Float32, {20}) + input("n", Int64, {1}) + int_weight("zero", {0}) +
                       int_weight("one", {1}) + node("Add", {"n", "one"}, {"end"}) +
                       node("Slice", {"x", "zero", "end"}, {"y"}) + output("y");

TEST(Tracer, AHostIntegerThatDecidesAShapeIsASymbol) {
  TracedModel model(kPrefix);
  for (const int count : {4, 9, 15}) EXPECT_EQ(model.run({ramp({20}), ints({count})})[0].dims, Dims{count + 1});
  EXPECT_EQ(model.segments.size(), 1);
  EXPECT_EQ(model.run({ramp({20}), ints({-4})})[0].dims, Dims{17});
  EXPECT_EQ(model.run({ramp({20}), ints({int64_t{1} << 40})})[0].dims, Dims{20});
}

TEST(Tracer, AnInputOnTheGpuIsReadBackOnlyWhileItIsThere) {
  TracedModel model(kPrefix);
  EXPECT_EQ(model.run({ramp({20}), on_gpu(ints({4}))})[0].dims, Dims{5});
  EXPECT_EQ(model.elements_read_back, Dims{1});
  EXPECT_EQ(model.run({ramp({20}), ints({6})})[0].dims, Dims{7});
  EXPECT_EQ(model.elements_read_back, Dims{});
}

TEST(Tracer, AHostRealThatDecidesAShapeIsGuardedByValue) {
  TracedModel model(kVector + input("ratio", Float32, {1}) + node("Resize", {"x", "", "ratio"}, {"y"}) + output("y"));
  for (const int ratio : {2, 3, 2}) {
    EXPECT_EQ(model.run({ramp({4}), on_host(Float32, {1}, Floats(1, ratio))})[0].dims, Dims{4 * ratio});
  }
  EXPECT_EQ(model.segments.size(), 2);
}

TEST(Tracer, OnePlanServesARealThatHasChanged) {
  TracedModel model(kVector + input("ratio", Float32, {1}) + node("Resize", {"x", "", "ratio"}, {"y"}) + output("y"));
  for (const float ratio : {1.5F, 0.7F, 3.F, 0.31F, 2.F, 1.F, 7.77F, 1.5F}) {
    EXPECT_EQ(model.run({ramp({20}), on_host(Float32, {1}, Floats{ratio})})[0].dims,
              Dims{static_cast<int>(20 * ratio)});
  }
  EXPECT_LE(model.segments.size(), 3);
}

TEST(Tracer, RealsThatKeepChangingStopBeingCompiledIn) {
  TracedModel model(input("x", Float32, {1}) + weight("limit", Float32, {}, Floats{50}) +
                    node("Less", {"x", "limit"}, {"c"}) + branches("c"));
  for (int x = 0; x < 100; ++x) {
    EXPECT_EQ(values_of<float>(model.run({on_host(Float32, {1}, Floats(1, x))})[0])[0], x < 50 ? -x : 2 * x);
  }
  EXPECT_LT(model.segments.size(), 15);
}

TEST(Tracer, ADataDependentShapeReadsBackOnlyItsCount) {
  TracedModel model(kVector + node("NonZero", {"x"}, {"y"}) + output("y"));
  for (const int size : {4, 90}) {
    EXPECT_EQ(model.run({ramp({size})})[0].dims, (Dims{1, size - 1}));
    EXPECT_EQ(model.elements_read_back, Dims{1});
  }
  EXPECT_EQ(model.segments.size(), 2);
}

TEST(Tracer, ShapesAndFunctionsOfWeightsDoNotCrossACutOnTheGpu) {
  TracedModel model(input("x", Float32, {100}) + weight("w", Float32, {100}, Floats(100, 2)) +
                    node("Neg", {"w"}, {"minus"}) + node("Shape", {"x"}, {"s"}) + node("ReduceMax", {"x"}, {"top"}) +
                    node("Cast", {"top"}, {"c"}, int_attribute("to", 9)) + branches("c") +
                    node("Mul", {"y", "minus"}, {"p"}) + node("Reshape", {"p", "s"}, {"z"}) + output("z"));
  EXPECT_EQ(values_of<float>(model.run({ramp({100})})[1])[3], 6);
  ASSERT_EQ(model.segments.size(), 2);
  EXPECT_EQ(model.segments[0].outputs.size(), 1);
  EXPECT_EQ(model.segments[1].inputs.size(), 1);
  EXPECT_EQ(model.segments[0].waiting_node.op_type, "If");
}

TEST(Tracer, ABranchOnAHostValueIsFollowedUnderAGuard) {
  TracedModel model(kVector + input("c", Bool, {}) + branches("c"));
  for (const bool negates : {true, false, true}) {
    EXPECT_EQ(values_of<float>(model.run({ramp({2}), flag(negates)})[0])[1], negates ? -1 : 2);
    EXPECT_EQ(model.segments_run, 1);
  }
  EXPECT_EQ(model.segments.size(), 2);
}

TEST(Tracer, AShortLoopIsUnrolled) {
  TracedModel model(kVector + weight("n", Int64, {}, Dims{3}) + summing_loop("n"));
  EXPECT_EQ(values_of<float>(model.run({ramp({2})})[1]), (Floats{0, 2, 0, 3, 0, 4}));
  EXPECT_EQ(model.segments.size(), 1);
}

TEST(Tracer, ALongLoopReplaysASegmentWithoutReadingBack) {
  TracedModel model(kVector + input("n", Int64, {}) + summing_loop("n"));
  for (const int count : {200, 7, 333}) {
    const auto outputs = model.run({ramp({2}), scalar(count)});
    EXPECT_EQ(values_of<float>(outputs[0])[1], count + 1);
    EXPECT_EQ(outputs[1].dims, (Dims{count, 2}));
    EXPECT_EQ(model.elements_read_back, Dims{});
  }
  EXPECT_LE(model.segments.size(), 4);
}

TEST(Tracer, ALoopOnDataReadsBackOneConditionAnIteration) {
  const Fields test = node("ReduceMax", {"next"}, {"top"}) + node("Less", {"top", "limit"}, {"more"});
  TracedModel model(kVector + weight("limit", Float32, {}, Floats{60}) + summing_loop("", test));
  EXPECT_EQ(values_of<float>(model.run({ramp({2})})[0])[1], 60);
  EXPECT_EQ(model.elements_read_back, Dims(59, 1));
  EXPECT_LE(model.segments.size(), 4);
}

TEST(Tracer, Float64NodesGetAHostSegmentOfTheirOwn) {
  TracedModel model(kVector + node("Neg", {"x"}, {"a"}) + node("Cast", {"a"}, {"b"}, int_attribute("to", 11)) +
                    node("Mul", {"b", "b"}, {"c"}) + node("Cast", {"c"}, {"d"}, int_attribute("to", 1)) +
                    node("Add", {"d", "a"}, {"y"}) + output("y"));
  EXPECT_EQ(values_of<float>(model.run({ramp({4})})[0]), (Floats{0, 0, 2, 6}));
  Dims host_nodes;
  for (const onnx::Segment& segment : model.segments) host_nodes.push_back(std::ssize(segment.host_nodes));
  ASSERT_EQ(host_nodes, (Dims{0, 3, 0}));
  EXPECT_EQ(model.segments[1].host_nodes[1].node.name, "c");
}

TEST(Tracer, Float64ShapeArithmeticNeedsNoHostSegment) {
  TracedModel model(kVector + node("Shape", {"x"}, {"s"}) + node("Cast", {"s"}, {"a"}, int_attribute("to", 11)) +
                    node("Sqrt", {"a"}, {"b"}) + node("Cast", {"b"}, {"c"}, int_attribute("to", 1)) +
                    node("Mul", {"x", "c"}, {"y"}) + output("y"));
  EXPECT_EQ(values_of<float>(model.run({ramp({4})})[0])[1], 2);
  EXPECT_EQ(values_of<float>(model.run({ramp({9})})[0])[1], 3);
  ASSERT_EQ(model.segments.size(), 1);
  EXPECT_TRUE(model.segments[0].host_nodes.empty());
}

TEST(Tracer, IndicesAreCheckedAtEachRun) {
  TracedModel model(input("x", Float32, {5}) + input("i", Int64, {2}) + int_weight("one", {1}) +
                    node("Add", {"i", "one"}, {"j"}) + node("Gather", {"x", "j"}, {"y"}) + output("y"));
  model.run({ramp({5}), on_gpu(ints({0, 1}))});
  expect_error([&] { model.run({ramp({5}), ints({0, 4})}); },
               "node \"y\" (Gather): expected indices from -5 to 4, got 5");
  EXPECT_EQ(values_of<float>(model.run({ramp({5}), ints({3, -6})})[0]), (Floats{4, 0}));
  EXPECT_EQ(model.segments.size(), 1);
}

TEST(Tracer, PositionsPastATableAreAnError) {
  TracedModel model(kVector + weight("table", Float32, {100}, Floats(100)) + weight("zero", Int64, {}, Dims{0}) +
                    weight("one", Int64, {}, Dims{1}) + node("Size", {"x"}, {"n"}) +
                    node("Range", {"zero", "n", "one"}, {"at"}) + node("Gather", {"table", "at"}, {"y"}) + output("y"));
  for (const int size : {7, 100}) EXPECT_EQ(model.run({ramp({size})})[0].dims, Dims{size});
  expect_error([&] { model.run({ramp({101})}); }, "expected indices from -100 to 99, got 100");
}

TEST(Tracer, RandomNumbersDifferByRunAndByNodeWithoutATrace) {
  TracedModel model(kVector + node("RandomUniformLike", {"x"}, {"a"}) + node("RandomUniformLike", {"x"}, {"b"}) +
                    output("a") + output("b"));
  const auto first = model.run({ramp({8})});
  EXPECT_NE(values_of<float>(first[0]), values_of<float>(first[1]));
  EXPECT_NE(values_of<float>(first[0]), values_of<float>(model.run({ramp({8})})[0]));
  EXPECT_EQ(model.segments.size(), 1);
}

TEST(Tracer, UnusedNodesAreNotTraced) {
  TracedModel model(kVector + int_weight("bad", {7, 7}) + node("Reshape", {"x", "bad"}, {"unused"}) + output("x"));
  EXPECT_EQ(values_of<float>(model.run({ramp({2})})[0]), (Floats{0, 1}));
  EXPECT_TRUE(model.segments[0].outputs.empty());
}

TEST(Tracer, ADeepChainWrittenBackwardsNeedsNoRecursion) {
  constexpr int kDepth = 20'000;
  Fields graph = input("x", Float32, {2}) + weight("0", Float32, {100, 1}, Floats(100, 3));
  for (int i = kDepth; i > 0; --i) graph += node("Abs", {std::to_string(i - 1)}, {std::to_string(i)});
  TracedModel model(graph + node("Add", {"x", std::to_string(kDepth)}, {"y"}) + output("y"));
  EXPECT_EQ(values_of<float>(model.run({ramp({2})})[0])[199], 4);
}

}  // namespace
}  // namespace kiln::testing
