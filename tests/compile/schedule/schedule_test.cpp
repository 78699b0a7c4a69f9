#include <random>

#include "device/workgroup_memory.h"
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

TEST_F(Schedule, ThreadsShareTheWorkOfFactorsThatTakeArithmetic) {
  profile() = profile_named("mali");
  const Tensor bytes = graph.constant(DType::Int8, {256, 256}, Blob(Bytes(size_t{256} * 256)));
  const Tensor dequantised =
      graph::elementwise(DType::Float32, bytes, [](const Expr& x) { return (cast(Type::F32, x) - 3.0) * 0.1; });
  run_to("schedule_kernels", {times(sized({2048, 256}), sized({256, 256})), times(sized({2048, 256}), dequantised)});
  EXPECT_EQ(first().tile.staging, Staging::None);
  EXPECT_EQ(plan().kernels.back().tile.staging, Staging::InTurn);
}

class ScheduleOfProfile : public Schedule, public ::testing::WithParamInterface<size_t> {};

TEST_P(ScheduleOfProfile, KeepsWithinTheLimitsOfCompatibilityMode) {
  profile() = gpu_profiles()[GetParam()];
  target().max_threads = 128;
  std::mt19937 random(GetParam());
  const auto size = [&](int most_bits) { return 2 + static_cast<int>(random() % (2U << random() % most_bits)); };
  graph::Tensors outputs;
  for (int i = 0; i < 30; ++i) {
    const int rows = size(12) - 1;
    const int depth = size(8);
    const int keys = size(12);
    const Tensor product = times(sized({rows, depth}), sized({depth, keys}));
    outputs.push_back(i % 3 == 0   ? product
                      : i % 3 == 1 ? softmax(product)
                                   : times(softmax(product), sized({keys, size(8)})));
  }
  run_to("schedule_kernels", outputs);
  for (const plan::Kernel& kernel : plan().kernels) {
    const Tile& tile = kernel.tile;
    EXPECT_LE(std::max(tile.threads(), kernel.mapping.threads), 128) << kind_of(kernel);
    const bool is_prefill = kernel.kind == plan::KernelKind::Attention && tile.rows > 1;
    const int bytes = kernel.kind == plan::KernelKind::Gemm ? gemm_shared_bytes(tile)
                      : is_prefill                          ? attention_shared_bytes(tile)
                                                            : 0;
    EXPECT_LE(bytes, 16 << 10) << kind_of(kernel);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, ScheduleOfProfile, ::testing::Range<size_t>(0, gpu_profiles().size()));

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
