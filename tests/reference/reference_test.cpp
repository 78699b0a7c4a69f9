#include "reference/reference.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "support/model_writer.h"
#include "tensor/ops.h"

namespace kiln::testing {
namespace {

using enum DType;
using graph::Index;
using graph::Tensor;
using Floats = std::vector<float>;
using Int32s = std::vector<int32_t>;

class Reference : public ::testing::Test {
 protected:
  template <class T>
  Tensor given(DType dtype, graph::Shape shape, const std::vector<T>& values) {
    inputs.push_back(kept.emplace_back(bytes_from(values)).data());
    return graph.input(dtype, std::move(shape));
  }

  template <class T>
  std::vector<T> result(const Tensor& tensor, const Dims& symbols = {}) {
    const int id = tensor.id();
    const Bytes bytes = reference::evaluate(graph, {&id, 1}, inputs, symbols)[0];
    return values_in<T>(bytes.data(), bytes.size() / sizeof(T));
  }

  Tensor total(Reducer reducer, const Tensor& vector) {
    return graph.reduce(reducer, vector.dtype(), {}, vector.shape(),
                        [&](const Index&, const Index& step) { return vector(step); });
  }

  graph::Graph graph;
  std::deque<Bytes> kept;
  std::vector<const std::byte*> inputs;
};

TEST_F(Reference, ProductsOfAnySizeMatchPlainLoops) {
  std::mt19937 random(1);
  const auto any_size = [&] { return static_cast<int>(random() % 2 == 0 ? 1 + random() % 4 : 120 + random() % 20); };
  for (int trial = 0; trial < 12; ++trial) {
    const int rows = any_size();
    const int inner = any_size();
    const int columns = any_size();
    Floats left(rows * inner);
    Floats right(inner * columns);
    for (Floats* values : {&left, &right}) std::generate(values->begin(), values->end(), [&] { return random() % 9; });
    Floats expected(rows * columns);
    for (int i = 0; i < rows * columns; ++i) {
      for (int k = 0; k < inner; ++k) expected[i] += left[i / columns * inner + k] * right[k * columns + i % columns];
    }
    const Tensor a = given(Float32, {rows, inner}, left);
    const Tensor b = given(Float32, {inner, columns}, right);
    const Tensor product = graph.contract(
        Float32, {rows, columns}, {inner}, [&](const Index& at, const Index& k) { return a({at[0], k[0]}); },
        [&](const Index& at, const Index& k) { return b({k[0], at[1]}); });
    ASSERT_EQ(result<float>(product), expected);
  }
}

TEST_F(Reference, ALoadPastAnyAxisGivesZero) {
  const Tensor x = given(Int32, {2, 2}, Int32s{1, 2, 3, 4});
  const Tensor shifted = graph.map(Int32, {2, 4}, [&](const Index& at) { return x({at[0], at[1] - 1}); });
  EXPECT_EQ(result<int32_t>(shifted), (Int32s{0, 1, 2, 0, 0, 3, 4, 0}));
}

TEST_F(Reference, SizesFollowTheSymbols) {
  const Expr size = graph.symbols.add(2);
  const Tensor countdown = graph.map(Int32, {size}, [&](const Index& at) { return size - at[0]; });
  EXPECT_EQ(result<int32_t>(countdown, {3}), (Int32s{3, 2, 1}));
}

TEST_F(Reference, SumsInDoublePrecision) {
  EXPECT_EQ(result<float>(total(Reducer::Sum, given(Float32, {3}, Floats{1e20F, 0x1p40F, -1e20F}))), Floats{0x1p40F});
}

TEST_F(Reference, Float16IsRoundedOnlyWhenWritten) {
  const Tensor x = given(Float16, {1}, std::vector{to_float16_bits(300)});
  const Tensor square = graph.map(Float16, {1}, [&](const Index& at) { return x(at) * x(at); });
  const Tensor root = graph.map(Float16, {1}, [&](const Index& at) { return sqrt(square(at)); });
  EXPECT_EQ(from_float16_bits(result<uint16_t>(root)[0]), 300);
  EXPECT_EQ(from_float16_bits(result<uint16_t>(square)[0]), INFINITY);
}

TEST_F(Reference, ReductionsWrapPassNanOnAndStartFromTheIdentity) {
  EXPECT_EQ(result<int8_t>(total(Reducer::Sum, given(Int8, {2}, std::vector<int8_t>{100, 100})))[0], -56);
  EXPECT_TRUE(std::isnan(result<float>(total(Reducer::Max, given(Float32, {3}, Floats{1, NAN, 2})))[0]));
  EXPECT_EQ(result<float>(total(Reducer::Max, given(Float32, {0}, Floats{})))[0], -INFINITY);
  EXPECT_EQ(result<int8_t>(total(Reducer::Min, given(Int8, {0}, std::vector<int8_t>{})))[0], 127);
}

TEST_F(Reference, ConcatAndScanFollowTheirAxes) {
  const Tensor joined = graph.concat({given(Int32, {2, 1}, Int32s{1, 4}), given(Int32, {2, 2}, Int32s{2, 3, 5, 6})}, 1);
  const auto element = [&](const Index& at) { return joined(at); };
  EXPECT_EQ(result<int32_t>(graph.scan(Reducer::Sum, Int32, {2, 3}, 0, element)), (Int32s{1, 2, 3, 5, 7, 9}));
  EXPECT_EQ(result<int32_t>(graph.scan(Reducer::Product, Int32, {2, 3}, 1, element)), (Int32s{1, 2, 6, 4, 20, 120}));
}

TEST_F(Reference, ScatterDropsWhatIsOutOfRange) {
  const Tensor base = given(Int32, {3}, Int32s{10, 20, 30});
  const Tensor targets = given(Int32, {4}, Int32s{2, -1, 2, 3});
  const auto target = [&](const Index& step) { return Index{targets(step)}; };
  const auto value = [](const Index& step) { return step[0] + 1; };
  EXPECT_EQ(result<int32_t>(graph.scatter(base, {4}, target, value, Reducer::Sum)), (Int32s{10, 20, 34}));
  EXPECT_EQ(result<int32_t>(graph.scatter(base, {4}, target, value)), (Int32s{10, 20, 3}));
}

TEST_F(Reference, SortIsStableAndPutsNanHighest) {
  const Tensor keys = given(Float32, {2, 4}, Floats{1, NAN, 1, -2, 4, 3, 2, 1});
  EXPECT_EQ(result<int32_t>(graph.sort(keys, false)), (Int32s{3, 0, 2, 1, 3, 2, 1, 0}));
  EXPECT_EQ(result<int32_t>(graph.sort(keys, true)), (Int32s{1, 0, 2, 3, 0, 1, 2, 3}));
  EXPECT_EQ(result<int32_t>(graph.sort(keys, true, 2)), (Int32s{1, 0, 0, 1}));
}

TEST_F(Reference, SuppressionHeedsOnlyWhatWasKept) {
  const Tensor x = given(Int32, {2, 5}, Int32s{1, 2, 3, 4, 5, 0, 9, 7, 5, 3});
  const auto is_candidate = [&](const Index& at) { return x(at) > 0; };
  const auto is_close = [&](const Index& at, const Index& earlier) { return abs(x(at) - x({at[0], earlier[0]})) < 2; };
  const Tensor scores = given(Float32, {2, 5}, Floats{5, 4, 3, 2, 1, 9, 1, 2, 2, 3});
  const Tensor kept = slice(graph.suppress(scores, is_candidate, is_close, 3), 1, 0, 4);
  EXPECT_EQ(result<int32_t>(kept), (Int32s{3, 0, 2, 4, 3, 4, 2, 3}));
}

TEST_F(Reference, NeedsNoInputThatIsNotRead) {
  graph.input(Float32, {1 << 30});
  inputs.push_back(nullptr);
  EXPECT_EQ(result<int32_t>(total(Reducer::Sum, given(Int32, {2}, Int32s{3, 4}))), Int32s{7});
}

}  // namespace
}  // namespace kiln::testing
