#include "support/pass_test.h"

namespace kiln::testing {
namespace {

class Fuse : public PassTest {
 protected:
  static Tensor wave(const Tensor& x) {
    return mapped(x, [](const Expr& value) { return sin(value); });
  }
  /// A Map each of whose elements is read 50 times.
  Tensor much_read() { return combined(Op::Add, wave(input({4})), input({50, 4})); }
  Tensor normed_product() {
    const Tensor x = input({1, 64});
    return times(combined(Op::Div, x, reduce(Reducer::Sum, x, {1})), weight({64, 32}));
  }
};

TEST_F(Fuse, AChainOfMapsBecomesOneFormula) {
  rewrite_to("inline_maps", {wave(transpose(wave(input({3, 4})), {1, 0}))});
  EXPECT_EQ(live(Kind::Map).size(), 1);
}

TEST_F(Fuse, RepeatingAMapCostsLessThanADispatch) {
  rewrite_to("inline_maps", {much_read()});
  EXPECT_EQ(live(Kind::Map).size(), 1);
}

TEST_F(Fuse, WhereDispatchesAreCheapItIsStored) {
  profile().fusion.dispatch_cost = 10;
  rewrite_to("inline_maps", {much_read()});
  EXPECT_EQ(live(Kind::Map).size(), 2);
  EXPECT_EQ(plan().refusals.size(), 1);
}

TEST_F(Fuse, ASumOfManyInputsKeepsWithinTheBindings) {
  Tensor sum = input({4});
  for (int i = 0; i < 19; ++i) sum = combined(Op::Add, sum, input({4}));
  run_to("fuse_kernels", {sum});
  EXPECT_GT(plan().kernels.size(), 2);
  for (const plan::Kernel& kernel : plan().kernels) EXPECT_LE(buffers_of(kernel).size(), target().max_bindings);
}

TEST_F(Fuse, MapsAfterAProductAreItsEpilogue) {
  const Tensor y = wave(combined(Op::Add, times(input({8, 16}), weight({16, 8})), weight({8})));
  run_to("fuse_kernels", {y});
  ASSERT_EQ(kernel_kinds(), Kinds{"gemm"});
  const std::vector<plan::Store>& stores = plan().kernels[0].stores;
  ASSERT_EQ(stores.size(), 1);
  EXPECT_EQ(stores[0].target->id, y.id());
  EXPECT_TRUE(contains(stores[0].value, Op::LoopResult));
}

TEST_F(Fuse, ASoftmaxIsThreeLoopsOverOneRow) {
  run_to("fuse_kernels", {softmax(input({4, 32}))});
  ASSERT_EQ(kernel_kinds(), Kinds{"rows"});
  EXPECT_EQ(plan().kernels[0].loops.size(), 3);
}

TEST_F(Fuse, WithoutBarriersAProductIsAReduction) {
  profile().avoids_barriers = true;
  run_to("fuse_kernels", {times(input({8, 16}), weight({16, 8}))});
  EXPECT_EQ(plan().kernels.at(0).kind, plan::KernelKind::Rows);
}

TEST_F(Fuse, AGemvFindsTheStatisticsOfItsRow) {
  run_to("fuse_statistics", {normed_product()});
  ASSERT_EQ(kernel_kinds(), Kinds{"gemv"});
  EXPECT_EQ(plan().kernels[0].loops.size(), 2);
}

TEST_F(Fuse, ARowPastTheProfilesLengthKeepsItsKernel) {
  profile().fusion.most_statistics_terms = 63;
  run_to("fuse_statistics", {normed_product()});
  EXPECT_EQ(kernel_kinds(), (Kinds{"rows", "gemv"}));
}

}  // namespace
}  // namespace kiln::testing
