#include <malloc.h>

#include "support/sessions.h"

namespace kiln::testing {
namespace {

using ChecksTest = SessionFixture;
using Cause = Verification::Cause;

Fields named(const std::string& name) { return field(3, name); }

/// Three products with a square root among them, as the node "root".
Fields chain() {
  return float_input("x", {"8", "8"}) + node("MatMul", {"x", "x"}, {"a"}) + node("Relu", {"a"}, {"b"}) +
         node("MatMul", {"b", "x"}, {"c"}) + node("Sqrt", {"c"}, {"d"}, named("root")) +
         node("Add", {"d", "a"}, {"e"}) + node("MatMul", {"e", "x"}, {"y"}) + output("y");
}

/// The node "root" sees only the state.
Fields recurrent() {
  return float_input("x", {"4"}) + float_input("state", {"4"}) + node("Sqrt", {"state"}, {"r"}, named("root")) +
         node("Add", {"r", "x"}, {"next"}) + output("next");
}

Trial from_zeros() { return {.frames = {{{"state", floats({4}, Floats(4))}}}, .state = {{"next", "state"}}}; }

const std::pair<std::string, std::string> kWrongRoot{"sqrt(", "abs("};

/// A clock that each look at it moves on by a millisecond.
double ticking() {
  static double now = 0;
  return ++now;
}

template <class Result>
Result finish(const std::unique_ptr<host::DriverFor<Result>>& task) {
  while (const std::optional<host::Ticket> ticket = task->advance()) native_device()->wait(*ticket);
  return task->take();
}

TEST_F(ChecksTest, ASoundDevicePasses) {
  calls->is_slow = true;
  const Verification result = open(chain()).verify();
  EXPECT_TRUE(result.passed) << result.summary;
  EXPECT_EQ(result.frames, 3);
  EXPECT_LT(result.outputs.at(0).error, 1e-5);
  EXPECT_FALSE(result.outputs.at(0).constant);
}

TEST_F(ChecksTest, AWrongKernelIsNamedWithItsShapes) {
  calls->miscompiles = kWrongRoot;
  const Verification result = open(chain()).verify();
  ASSERT_TRUE(result.divergence);
  EXPECT_FALSE(result.passed);
  EXPECT_EQ(result.divergence->cause, Cause::WrongKernel);
  EXPECT_EQ(result.divergence->node, "Sqrt root");
  EXPECT_EQ(result.divergence->inputs, Names{"float32[8,8]"});
  EXPECT_EQ(result.divergence->outputs, Names{"float32[8,8]"});
}

TEST_F(ChecksTest, AFaultInABranchIsBlamedOnItsIf) {
  calls->miscompiles = kWrongRoot;
  const Fields branches = graph_attribute("then_branch", node("Sqrt", {"a"}, {"t"}) + output("t")) +
                          graph_attribute("else_branch", node("Neg", {"a"}, {"e"}) + output("e"));
  const Verification result =
      open(float_input("x", {"8"}) + named_input("c", DType::Bool, {"1"}) + node("Relu", {"x"}, {"a"}) +
           node("If", {"c"}, {"b"}, branches + named("choice")) + node("Add", {"b", "x"}, {"y"}) + output("y"))
          .verify();
  ASSERT_TRUE(result.divergence);
  EXPECT_EQ(result.divergence->node, "If choice");
}

TEST_F(ChecksTest, AFaultThatNeedsStateShowsInTheSecondFrame) {
  calls->miscompiles = kWrongRoot;
  const Session session = open(recurrent());
  EXPECT_TRUE(session.verify({.frames = from_zeros().frames}).passed);
  const Verification result = session.verify(from_zeros());
  ASSERT_TRUE(result.divergence);
  EXPECT_EQ(result.divergence->frame, 2);
  EXPECT_EQ(result.divergence->node, "Sqrt root");
}

TEST_F(ChecksTest, AStaleOutputIsFoundAndNoNodeIsBlamed) {
  const Session session = open(doubling({"64"}));
  calls->made = {};
  calls->drops_submit = [&] { return calls->made.submits == 3; };
  const Verification result = session.verify();
  ASSERT_TRUE(result.divergence);
  EXPECT_EQ(result.divergence->frame, 3);
  EXPECT_EQ(result.divergence->cause, Cause::NotReproduced);
}

TEST_F(ChecksTest, OddOutputsAreReportedEvenWhereTheyAreRight) {
  const Session session =
      open(float_input("x", {"3"}) + node("Div", {"x", "x"}, {"y"}) + node("Reciprocal", {"x"}, {"r"}) +
           node("Relu", {"x"}, {"empty"}) + output("y") + output("r") + output("empty"));
  const Verification result = session.verify({.frames = {{{"x", floats({3}, {0, 0, -1})}}}});
  EXPECT_TRUE(result.passed) << result.summary;
  EXPECT_EQ(result.outputs.at(0).nans, 2);
  EXPECT_EQ(result.outputs.at(1).infinities, 2);
  EXPECT_TRUE(result.outputs.at(2).constant);
}

TEST_F(ChecksTest, AFailedVerificationAtLoadFallsBackOnlyIfListed) {
  calls->miscompiles = kWrongRoot;
  options.verify = Trial();
  expect_error([&] { open(chain()); }, "the first node that diverges is Sqrt root");
  Names warnings;
  options.fallbacks = {Backend::Reference};
  options.on_warning = [&](const std::string& message) { warnings.push_back(message); };
  const Session session = open(chain());
  session.run({{"x", floats({8, 8}, Floats(64))}});
  EXPECT_EQ(warnings.size(), 1);
  EXPECT_EQ(session.report().backend, "reference");
  EXPECT_NE(session.report().fallbacks.at(0).reason.find("Sqrt root"), std::string::npos);
  EXPECT_EQ(open(doubling({"2"})).report().backend, "gpu");
}

TEST_F(ChecksTest, AProfileHasRatesCompileTimesAndTransfers) {
  const Profile profile =
      open(float_input("x", {"8", "8"}) + node("MatMul", {"x", "x"}, {"y"}) + output("y")).profile();
  EXPECT_FALSE(profile.coarse);
  EXPECT_DOUBLE_EQ(profile.kernels.at(0).gflop_per_s, 2 * 8 * 8 * 8 / 1000.0);
  EXPECT_DOUBLE_EQ(profile.kernels.at(0).gb_per_s, 512 / 1000.0);
  EXPECT_EQ(profile.by_operators.at(0).name, "MatMul");
  EXPECT_EQ(profile.compile_ms.size(), 1);
  ASSERT_EQ(profile.transfers.size(), 2);
  EXPECT_TRUE(profile.transfers[0].upload);
  EXPECT_EQ(profile.transfers[1].bytes, 256);
}

TEST_F(ChecksTest, CoarseTimestampsAreAveraged) {
  calls->next_timestamp = [count = 0]() mutable { return ++count % 4 == 2 ? 100'000 : 0; };
  const Profile profile = open(doubling({"4"})).profile({.runs = 4});
  EXPECT_TRUE(profile.coarse);
  EXPECT_DOUBLE_EQ(profile.total_ms, 0.025);
}

TEST_F(ChecksTest, WithoutTimestampsAProfileSaysSo) {
  calls->limits.features.clear();
  options.device = host::adopt(calls);
  const Profile profile = open(doubling({"4"})).profile();
  EXPECT_FALSE(profile.timestamps);
  EXPECT_TRUE(profile.kernels.empty());
  EXPECT_EQ(profile.transfers.size(), 2);
}

TEST_F(ChecksTest, ABenchmarkReadsBackEachRunAndWithholdsTheTimesOfALateFault) {
  const auto measure = [&] {
    return finish(host::start_benchmark(open(doubling({"64"})), {.runs = 5}, true, {.create_ms = 10}, ticking));
  };
  const Benchmark sound = measure();
  ASSERT_TRUE(sound.times);
  EXPECT_EQ(sound.times->median_ms, 2);
  EXPECT_EQ(sound.times->cold_start_ms, 12);
  EXPECT_GE(calls->made.reads, calls->made.submits);

  calls->made = {};
  calls->drops_submit = [&] { return calls->made.submits > 1; };
  const Benchmark stale = measure();
  EXPECT_FALSE(stale.times);
  EXPECT_EQ(stale.check->outputs.at(0).frame, 9);
}

TEST_F(ChecksTest, MemoryIsLevelAfterManyShapesAndSessions) {
  const auto heap_and_gpu = [&](int runs, int sessions) {
    const Session session = open(doubling({"n"}));
    for (int run = 0; run < runs; ++run) {
      const int64_t size = 1 + run * 7919 % 5000;
      const Tensor y = session.run({{"x", floats({size}, Floats(size, 1))}}).at("y");
      if (run % 10 == 9) EXPECT_EQ(y.to_doubles().back(), 2);
    }
    for (int i = 0; i < sessions; ++i) open(chain()).run({{"x", floats({8, 8}, Floats(64))}}).at("y").data();
    return std::pair<int64_t, int64_t>(mallinfo2().uordblks, session.report().memory.held);
  };
  const int64_t gpu = heap_and_gpu(1000, 20).second;
  // On a busy machine the heap often steps up by a megabyte or two after that short round.
  const auto [heap, warm_gpu] = heap_and_gpu(10'000, 200);
  const auto [later_heap, later_gpu] = heap_and_gpu(10'000, 200);
  EXPECT_LT(later_heap - heap, 256 << 10);
  EXPECT_LE(std::max(warm_gpu, later_gpu), gpu);
}

}  // namespace
}  // namespace kiln::testing
