#include "compile/inspect.h"

#include "support/expect_error.h"
#include "support/pass_test.h"

namespace kiln::testing {
namespace {

// Each test breaks one rule in what the passes have made, and expects the verifier to name it.
class Verifier : public PassTest {
 protected:
  void take_to(std::string_view pass) {
    hidden = softmax(input({4, 32}));
    run_to(pass, {times(times(hidden, input({32, 32})), input({32, 8}))});
  }
  void expect_fault(std::string_view part) {
    expect_error([&] { compile::verify(compilation, "a_pass"); }, "after a_pass, ");
    expect_error([&] { compile::verify(compilation, "a_pass"); }, part);
  }
  Expr& formula() { return graph[hidden.id()].body[0]; }
  std::vector<plan::Kernel>& kernels() { return compilation.plan.kernels; }

  Tensor hidden;
};

TEST_F(Verifier, ALoadOfTheWrongRank) {
  take_to("trace");
  formula() = load(0, DType::Float32, {0});
  expect_fault("reads float32[4,32] as float32 of rank 1");
}

TEST_F(Verifier, AVarThatIsNoAxis) {
  take_to("trace");
  formula() = load(0, DType::Float32, {var(0, 4), var(2, 32)});
  expect_fault("i2 below 32 is none of its axes");
}

TEST_F(Verifier, ACycle) {
  take_to("trace");
  formula() = load(graph.outputs[0], DType::Float32, {0, 0});
  expect_fault("depends on itself");
}

TEST_F(Verifier, AKernelsResultInAGraph) {
  take_to("trace");
  formula() = plan::attention_peak();
  expect_fault("peak exists only in a kernel");
}

TEST_F(Verifier, AResultBeforeItsLoop) {
  take_to("fuse_kernels");
  kernels()[0].loops[0].terms[0] = kernels()[0].loops[1].result;
  expect_fault("result1 is used where it is not known");
}

TEST_F(Verifier, AReduceAxisOutsideItsLoop) {
  take_to("fuse_kernels");
  kernels()[1].stores[0].value = kernels()[1].loops[0].terms[0];
  expect_fault("has no loop");
}

TEST_F(Verifier, AReduceAxisWithTheIdOfAnAxis) {
  take_to("fuse_kernels");
  kernels()[0].loops[0].reduce_axes = {var(kernels()[0].axes[0]->id, 32)};
  expect_fault("is no new Var");
}

TEST_F(Verifier, AReadBeforeTheWrite) {
  take_to("assign_buffers");
  std::swap(kernels()[0], kernels()[1]);
  expect_fault("before that is written");
}

TEST_F(Verifier, TooManyBindings) {
  take_to("assign_buffers");
  target().max_bindings = 2;
  expect_fault("binds 3 buffers, of 2 allowed");
}

TEST_F(Verifier, TwoLiveBuffersInOneSlot) {
  take_to("plan_memory");
  for (plan::Buffer& buffer : compilation.plan.buffers) buffer.slot = std::min(buffer.slot, 0);
  expect_fault("has lost its slot");
}

}  // namespace
}  // namespace kiln::testing
