#include <set>

#include "support/pass_test.h"

namespace kiln::testing {
namespace {

using Layout = PassTest;

TEST_F(Layout, WeightsArePackedWithTheirColumnsContiguous) {
  const Tensor y = times(input({3, 600}), transpose(weight({8, 600}), {1, 0}));
  rewrite_to("pack_weights", {y});
  const int packed = y.definition().body[1]->id;
  EXPECT_TRUE(compilation.info(packed).is_packed);
  EXPECT_EQ(graph[packed].shape, (Exprs{600, 8}));
}

TEST_F(Layout, AProfileWithPanelsCutsTheColumns) {
  profile().layout.has_panels = true;
  const Tensor y = times(input({3, 5}), weight({5, 2 * kPanelColumns}));
  rewrite_to("pack_weights", {y});
  EXPECT_EQ(graph[y.definition().body[1]->id].shape, (Exprs{2, 5, kPanelColumns}));
}

TEST_F(Layout, ProjectionsOfOneTensorJoinUpToTheProfilesCount) {
  const Tensor x = input({3, 8});
  graph::Tensors projections(4);
  for (Tensor& y : projections) y = times(x, weight({8, 4}));
  rewrite_to("pack_weights", projections);
  Exprs widths;
  for (const int id : live(Kind::Contract)) widths.push_back(graph[id].shape[1]);
  EXPECT_TRUE(std::ranges::is_permutation(widths, Exprs{12, 4}));
}

TEST_F(Layout, LargeProjectionsThatMeetStayApartAndShareTheirWeights) {
  profile().layout.least_results_apart = 12;
  const auto gated = [&](int64_t rows) {
    const Tensor x = input({rows, 8});
    const Tensor gate = times(x, weight({8, 4}));
    return combined(Op::Mul, combined(Op::Mul, gate, gate), times(x, weight({8, 4})));
  };
  const Tensor x = input({5, 8});
  rewrite_to("pack_weights", {gated(2), gated(3), times(x, weight({8, 4})), times(x, weight({8, 4}))});
  std::vector<Exprs> shapes;
  std::set<int> weights;
  for (const int id : live(Kind::Contract)) {
    shapes.push_back(graph[id].shape);
    weights.insert(graph[id].body[1]->id);
  }
  EXPECT_TRUE(std::ranges::is_permutation(shapes, std::vector<Exprs>{{2, 8}, {3, 4}, {3, 4}, {5, 8}}));
  EXPECT_EQ(weights.size(), 3);
}

TEST_F(Layout, ATiedTableIsReadFromItsPackedCopy) {
  profile().layout.least_shared_table = 1000;
  const Tensor table = weight({8, 600});
  const Tensor row = combined(Op::Add, input({1, 600}), slice(table, 0, 2, 1));
  rewrite_to("share_tables", {times(row, transpose(table, {1, 0}))});
  EXPECT_EQ(table.definition().kind, Kind::Map);
}

TEST_F(Layout, ChannelsAreContiguousBetweenConvolutionsButNotInAnOutput) {
  const graph::Slide slide{.input = 5, .output = 5, .kernel = 1};
  const auto layer = [&](const Tensor& x) {
    return convolve(DType::Float32, x, weight({8, 8, 1, 1}), {{slide, slide}}, 1);
  };
  const Tensor hidden = layer(input({1, 8, 5, 5}));
  const Tensor y = layer(hidden);
  rewrite_to("choose_layouts", {y});
  EXPECT_EQ(compilation.info(hidden.id()).inner, 1);
  EXPECT_EQ(compilation.info(y.id()).inner, 3);
}

}  // namespace
}  // namespace kiln::testing
