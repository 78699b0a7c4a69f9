#include "exec/kernels/code_cache.h"

#include "backend/wgsl/shader.h"
#include "support/pass_test.h"

namespace kiln::exec {
namespace {

int generated = 0;

const backend::CodeGenerator kCounting{
    .generate = [](const plan::Plan& plan, std::span<const plan::Kernel> kernels, int) {
      ++generated;
      return wgsl::generate(plan, kernels);
    }};

class CodeCacheTest : public testing::PassTest {
 protected:
  /// How many of the plan's kernels are generated. Each must get what it would have got alone.
  static int count_generated(const plan::Plan& plan) {
    generated = 0;
    CodeCache cache(kCounting, plan, 0);
    for (const auto kernels : plan::dispatches_of(plan.kernels)) {
      const backend::CompiledKernel cached = cache.generate(kernels);
      const backend::CompiledKernel alone = wgsl::generate(plan, kernels);
      EXPECT_EQ(cached.code, alone.code);
      EXPECT_TRUE(cached.uniforms == alone.uniforms && cached.workgroups == alone.workgroups);
      EXPECT_TRUE(std::ranges::equal(cached.bindings, alone.bindings, [](const auto& a, const auto& b) {
        return a.buffer == b.buffer && a.written == b.written;
      }));
    }
    return generated;
  }

  /// The last differs from the others, since an output is not padded.
  Tensor layers(int count, int width) {
    Tensor x = input({16, width});
    while (count-- > 0) x = mapped(times(x, weight({width, width})), [](const Expr& y) { return tanh(y); });
    return x;
  }
};

TEST_F(CodeCacheTest, RepeatedLayersAreGeneratedOnceForEachSize) {
  run_to("plan_memory", {layers(5, 32), layers(3, 48)});
  ASSERT_EQ(plan().kernels.size(), 8);
  EXPECT_EQ(count_generated(plan()), 4);
}

TEST_F(CodeCacheTest, ATileOrAnElementTypeMakesAnotherKernel) {
  run_to("plan_memory", {layers(4, 32)});
  plan::Plan changed = plan();
  ASSERT_EQ(changed.kernels.size(), 4);
  changed.kernels[1].tile.depth *= 2;
  changed.buffers[changed.kernels[2].stores[0].target->id].dtype = DType::Float16;
  EXPECT_EQ(count_generated(changed), 4);
}

TEST_F(CodeCacheTest, OneBufferReadTwiceIsNotTwoBuffers) {
  const Tensor x = input({16, 16});
  run_to("plan_memory", {times(x, x), times(input({16, 16}), input({16, 16}))});
  ASSERT_EQ(plan().kernels.size(), 2);
  EXPECT_EQ(count_generated(plan()), 2);
}

}  // namespace
}  // namespace kiln::exec
