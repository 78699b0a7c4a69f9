#include "support/pass_test.h"

namespace kiln::testing {
namespace {

using Memory = PassTest;

TEST_F(Memory, AnOutputThatAppendsToADynamicInputSharesItsBuffer) {
  const Tensor past = input({2, graph.symbols.add(5), 4});
  run_to("assign_buffers", {graph::concatenate({past, input({2, 1, 4})}, 1)});
  ASSERT_EQ(plan().caches.size(), 1);
  EXPECT_EQ(plan().inputs[0], plan().outputs[0]);
}

TEST_F(Memory, ProductsWriteTheirPartsOfAConcat) {
  const auto part = [&] { return times(input({3, 8}), weight({8, 4})); };
  const Tensor whole = graph::concatenate({part(), part()}, 1);
  rewrite_to("place_parts", {whole});
  const compile::Alias& second = compilation.info(whole.definition().operands.at(1)).alias;
  EXPECT_EQ(second.tensor, whole.id());
  EXPECT_TRUE(second.offset.is(4));
}

TEST_F(Memory, AConcatOfInputsBecomesASelect) {
  rewrite_to("place_parts", {graph::concatenate({input({3, 2}), input({3, 4})}, 1)});
  EXPECT_TRUE(live(Kind::Concat).empty());
}

TEST_F(Memory, ScratchRowsArePaddedToVectorsAndOutputsAreDense) {
  run_to("assign_buffers", {times(times(input({8, 5}), input({5, 5})), input({5, 5}))});
  const auto bytes_of = [&](plan::Role role) {
    return std::ranges::find(plan().buffers, role, &plan::Buffer::role)->bytes;
  };
  EXPECT_TRUE(bytes_of(plan::Role::Scratch).is(8 * 8 * 4));
  EXPECT_TRUE(bytes_of(plan::Role::Output).is(8 * 5 * 4));
}

TEST_F(Memory, NoKernelBindsMoreThanTheLimit) {
  target().max_binding_bytes = 256;
  run_to("split_buffers", {mapped(input({16, 16}), [](const Expr& x) { return -x; })});
  EXPECT_EQ(plan().kernels.size(), 4);
  for (const plan::Kernel& kernel : plan().kernels) {
    for (const int id : buffers_of(kernel)) EXPECT_TRUE((plan().buffers[id].bytes <= 256).is(1));
  }
}

TEST_F(Memory, AChainTakesTwoSlotsHoweverLong) {
  Tensor x = input({8, 8});
  for (int layer = 0; layer < 6; ++layer) x = times(x, weight({8, 8}));
  run_to("plan_memory", {x});
  EXPECT_EQ(plan().slot_count, 2);
}

}  // namespace
}  // namespace kiln::testing
