// Operators must keep dynamic sizes symbolic: a size that grows compiles nothing new.
#include "support/traced_model.h"

namespace kiln::testing {
namespace {

using enum DType;

onnx::LiveTensor zeros(const Dims& dims) { return on_gpu(on_host(Float32, dims, std::vector<float>(count_of(dims)))); }

Fields ints_attribute(const std::string& name, const Dims& values) {
  Fields attribute = field(1, name);
  for (const int64_t value : values) attribute += int_field(8, value);
  return field(5, attribute);
}

Fields string_attribute(const std::string& name, const std::string& value) {
  return field(5, field(1, name) + field(4, value));
}

Fields zero_weight(const std::string& name, const Dims& dims) {
  return weight(name, Float32, dims, std::vector<float>(count_of(dims)));
}

/// Each graph takes x, of shape [1, 2, n, 4], its shape and n.
std::map<std::string, Fields> graphs() {
  const Fields linear = string_attribute("mode", "linear");
  const Fields window = ints_attribute("kernel_shape", {3, 3}) + ints_attribute("strides", {2, 2});
  const Fields same = string_attribute("auto_pad", "SAME_UPPER");
  const Fields long_signal = int_weight("s", {2, -1, 1}) + node("Reshape", {"x", "s"}, {"short"}) +
                             zero_weight("w", {2, 3000, 1}) +
                             node("Concat", {"short", "w"}, {"c"}, int_attribute("axis", 1));
  return {
      {"Reshape", int_weight("s", {0, -1, 2, 2}) + node("Reshape", {"x", "s"}, {"y"})},
      {"Slice to the end",
       int_weight("a", {-3}) + int_weight("b", {INT64_MAX}) + node("Slice", {"x", "a", "b", "two"}, {"y"})},
      {"Slice of a table", zero_weight("t", {99}) + int_weight("a", {0}) + node("Slice", {"t", "a", "n"}, {"y"})},
      {"Expand", zero_weight("t", {4}) + node("Expand", {"t", "shape"}, {"y"})},
      {"ConstantOfShape", node("ConstantOfShape", {"shape"}, {"y"})},
      {"Range", node("Range", {"two", "n", "two"}, {"y"})},
      {"Range of reals", node("Cast", {"n"}, {"f"}, int_attribute("to", 1)) +
                             node("Cast", {"two"}, {"g"}, int_attribute("to", 1)) +
                             node("Range", {"g", "f", "g"}, {"y"})},
      {"Pad",
       node("Concat", {"two", "n"}, {"p"}, int_attribute("axis", 0)) + node("Pad", {"x", "p", "", "two"}, {"y"})},
      {"Tile", node("Tile", {"x", "shape"}, {"y"})},
      {"Split", int_weight("p", {1, 3}) + node("Split", {"x", "p"}, {"y", "z"}, int_attribute("axis", 3))},
      {"Resize by scales",
       weight("s", Float32, {4}, std::vector<float>{1, 1, 0.375F, 2}) + node("Resize", {"x", "", "s"}, {"y"}, linear)},
      {"Resize to sizes", int_weight("s", {1, 2, 7, 7}) + node("Resize", {"x", "", "", "s"}, {"y"})},
      {"Conv", zero_weight("w", {2, 2, 3, 3}) + node("Conv", {"x", "w"}, {"y"}, window + same)},
      {"ConvTranspose", zero_weight("w", {2, 2, 3, 3}) + node("ConvTranspose", {"x", "w"}, {"y"}, window)},
      {"AveragePool", node("AveragePool", {"x"}, {"y"}, window + int_attribute("ceil_mode", 1))},
      {"Softmax", node("Softmax", {"x"}, {"y"}, int_attribute("axis", 2))},
      {"DFT", int_weight("s", {2, -1, 2}) + node("Reshape", {"x", "s"}, {"c"}) + node("DFT", {"c"}, {"y"})},
      {"long DFT", long_signal + node("DFT", {"c"}, {"y"})},
      {"STFT", long_signal + int_weight("step", {8}) + int_weight("frame", {1024}) +
                   node("STFT", {"c", "step", "", "frame"}, {"y"})},
  };
}

TEST(DynamicSizes, OneSegmentServesAGrowingSize) {
  const Fields start = input("x", Float32, {1, 2, kDynamic, 4}) + int_weight("two", {2}) +
                       node("Shape", {"x"}, {"shape"}) + node("Gather", {"shape", "two"}, {"n"});
  for (const auto& [name, graph] : graphs()) {
    TracedModel model(start + graph + output("y"));
    for (int size = 4; size < 20; ++size) model.run({zeros({1, 2, size, 4})});
    EXPECT_EQ(model.segments.size(), 1) << name;
  }
}

TEST(DynamicSizes, ARecurrentLayerTakesOneSegment) {
  TracedModel model(input("x", Float32, {kDynamic, 1, 2}) + zero_weight("w", {1, 2, 2}) +
                    node("RNN", {"x", "w", "w"}, {"y"}) + output("y"));
  for (int length = 2; length <= 64; ++length) {
    EXPECT_EQ(model.run({zeros({length, 1, 2})})[0].dims, (Dims{length, 1, 1, 2}));
  }
  EXPECT_EQ(model.segments.size(), 1);
}

TEST(DynamicSizes, LinearAttentionTakesOneSegment) {
  const Fields attributes =
      int_attribute("q_num_heads", 1) + int_attribute("kv_num_heads", 1) + string_attribute("update_rule", "linear");
  TracedModel model(input("x", Float32, {1, kDynamic, 2}) +
                    node("LinearAttention", {"x", "x", "x"}, {"y"}, attributes) + output("y"));
  for (const int tokens : {2, 30, 64, 65, 100, 128}) model.run({zeros({1, tokens, 2})});
  EXPECT_EQ(model.segments.size(), 1);
}

TEST(DynamicSizes, GroupQueryAttentionDecodesWithOneSegment) {
  const Fields to_int32 = int_attribute("to", 6);
  const Fields attributes = field(7, "com.microsoft") + int_attribute("num_heads", 2) +
                            int_attribute("kv_num_heads", 2) + int_attribute("do_rotary", 1);
  TracedModel model(input("x", Float32, {1, 1, 8}) + input("past", Float32, {1, 2, kDynamic, 4}) +
                    input("mask", Int64, {kDynamic}) + zero_weight("table", {32, 2}) + int_weight("one", {1}) +
                    node("ReduceSum", {"mask"}, {"count"}) + node("Sub", {"count", "one"}, {"less"}) +
                    node("Cast", {"less"}, {"last"}, to_int32) + node("Shape", {"mask"}, {"length"}) +
                    node("Cast", {"length"}, {"total"}, to_int32) +
                    node("GroupQueryAttention", {"x", "x", "x", "past", "past", "last", "total", "table", "table"},
                         {"y", "key", "value"}, attributes) +
                    output("y") + output("key"));
  for (int past = 2; past < 20; ++past) {
    const auto outputs =
        model.run({zeros({1, 1, 8}), zeros({1, 2, past, 4}), on_host(Int64, {past + 1}, Dims(past + 1, 1))});
    EXPECT_EQ(outputs[1].dims, (Dims{1, 2, past + 1, 4}));
  }
  ASSERT_EQ(model.segments.size(), 1);
  const graph::Graph& graph = *model.segments[0].graph;
  EXPECT_EQ(graph[graph.outputs[1]].kind, graph::Kind::Concat);
}

}  // namespace
}  // namespace kiln::testing
