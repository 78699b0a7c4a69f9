#include "support/pass_test.h"

namespace kiln::testing {
namespace {

class Schedule : public PassTest {
 protected:
  // These are too large to be given values.
  Tensor sized(const graph::Shape& shape, DType dtype = DType::Float32) { return graph.input(dtype, shape); }
  Tensor long_product() { return times(sized({1024, 8192}), sized({8192, 64})); }
  const plan::Kernel& first() const { return plan().kernels.at(0); }
};

TEST_F(Schedule, ALongSumIsSplitToFillTheCores) {
  run_to("schedule_kernels", {long_product()});
  ASSERT_EQ(plan().kernels.size(), 2);
  EXPECT_GT(first().splits, 1);
  EXPECT_TRUE(plan().kernels[1].loops.at(0).reduce_axes.at(0).arg(0).is(first().splits));
}

TEST_F(Schedule, OneCoreIsFullWithoutSplitting) {
  profile().cores = 1;
  run_to("schedule_kernels", {long_product()});
  EXPECT_EQ(kernel_kinds(), Kinds{"gemm"});
}

TEST_F(Schedule, TilesAreTheProfilesCandidates) {
  static constexpr DeviceProfile::GemmCandidate kOnly[] = {
      {.tile = {.rows = 2, .threads_down = 4, .threads_across = 4}}};
  profile().gemm.candidates = kOnly;
  run_to("schedule_kernels", {long_product()});
  EXPECT_EQ(first().tile.threads(), 16);
}

TEST_F(Schedule, OnlyFloat16FactorsGoOnMatrices) {
  target().matrices = {16, 32};
  run_to("schedule_kernels", {times(sized({64, 64}, DType::Float16), sized({64, 64}, DType::Float16)),
                              times(sized({64, 64}), sized({64, 64}))});
  EXPECT_EQ(first().tile.matrices.side, 16);
  EXPECT_EQ(plan().kernels.at(1).tile.matrices.side, 0);
}

TEST_F(Schedule, SplitAttentionIsJoinedFromBuffersAlone) {
  run_to("schedule_kernels", {times(softmax(times(sized({1, 64}), sized({64, 4096}))), sized({4096, 64}))});
  EXPECT_EQ(kernel_kinds(), (Kinds{"attention", "elementwise"}));
}

TEST_F(Schedule, RowsThatAreNoWholeVectorsMergeIntoOne) {
  run_to("schedule_kernels", {mapped(sized({5, 3}), [](const Expr& x) { return -x; })});
  EXPECT_EQ(plan::extents_of(first().axes), Exprs{15});
  EXPECT_EQ(first().mapping.width, 4);
}

TEST_F(Schedule, ABackEndWithoutWorkgroupsGetsNone) {
  profile().has_workgroups = false;
  run_to("schedule_kernels", {long_product()});
  EXPECT_EQ(kernel_kinds(), Kinds{"gemm"});
  EXPECT_EQ(first().tile.threads(), 1);
}

}  // namespace
}  // namespace kiln::testing
