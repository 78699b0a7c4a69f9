#include <random>

#include "support/expect_error.h"
#include "support/traced_model.h"

namespace kiln::testing {
namespace {

using enum DType;

class CountingSource final : public Source {
 public:
  explicit CountingSource(Bytes bytes) : inner_(std::move(bytes)) {}
  int64_t size() const override { return inner_.size(); }
  void read(int64_t offset, std::span<std::byte> into) const override {
    ASSERT_TRUE(offset >= 0 && offset + std::ssize(into) <= size());
    bytes_read += std::ssize(into);
    inner_.read(offset, into);
  }

  mutable int64_t bytes_read = 0;

 private:
  runtime::MemorySource inner_;
};

void load(Bytes bytes) { onnx::load(onnx::read_model(std::make_shared<CountingSource>(std::move(bytes)))); }

Fields choice(const Fields& branch) {
  return node("If", {"c"}, {"y"}, graph_attribute("then_branch", branch) + graph_attribute("else_branch", branch)) +
         output("y");
}

const Fields kSample =
    input("c", Bool, {}) + input("x", Float32, {kDynamic, 2}) + int_weight("s", {2, -1}) +
    choice(node("Reshape", {"x", "s"}, {"r"}) + node("Softmax", {"r"}, {"t"}, int_attribute("axis", 0)) + output("t"));

TEST(ModelReader, LargeWeightsAreNeverFetched) {
  const Fields large = weight("w", Float32, {1 << 18}, std::vector<float>(1 << 18));
  const auto source =
      std::make_shared<CountingSource>(model_of(input("c", Bool, {}) + large + choice(large + output("w"))));
  const onnx::ModelProto model = onnx::read_model(source, {});
  EXPECT_LT(source->bytes_read, 20'000);
  EXPECT_EQ(model.graph.initializers.at(0).data.source(), source.get());
  EXPECT_EQ(model.graph.nodes.at(0).attributes.at(1).graph->initializers.at(0).data.size(), 1 << 20);
}

TEST(ModelReader, EveryTruncationIsNamed) {
  const Bytes whole = model_of(kSample);
  for (size_t size = 1; size < whole.size(); ++size) {
    expect_error([&] { load({whole.begin(), whole.begin() + size}); }, "truncated");
  }
}

TEST(ModelReader, DamagedFilesRunOrAreRefused) {
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    Fields graph = kSample;
    graph[random() % graph.size()] ^= static_cast<char>(1 << random() % 8);
    try {
      const onnx::Program program = onnx::load(onnx::read_model(std::make_shared<CountingSource>(model_of(graph))));
      if (program.inputs.size() != 2) continue;
      TracedModel(graph).run(
          {on_host(Bool, {}, std::vector<char>{1}), on_host(Float32, {2, 2}, std::vector<float>(4))});
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

TEST(ModelReader, NestingIsLimited) {
  Fields graph = output("c");
  for (int depth = 0; depth < 100; ++depth) graph = node("If", {"c"}, {"y"}, graph_attribute("then_branch", graph));
  expect_error([&] { load(model_of(graph)); }, "nested more than 64 deep");
}

TEST(ModelReader, SizesMustFitTheLimitsAndTheData) {
  const auto load_weight = [](const Dims& dims) { load(model_of(weight("w", Float32, dims, std::vector<float>(2)))); };
  expect_error([&] { load_weight({3}); }, "tensor \"w\": float32[3] takes 12 bytes, but its data has 8");
  expect_error([&] { load_weight({-1, -2}); }, "negative dimension");
  expect_error([&] { load_weight({2, int64_t{1} << 32, int64_t{1} << 32}); }, "past the limit");
  expect_error([&] { load_weight(Dims(33, 1)); }, "rank 33");
}

}  // namespace
}  // namespace kiln::testing
